package model_test

import (
	"fmt"
	"testing"
)

func TestAnItemRemembersItsFirstPathAndItsLatest(t *testing.T) {
	s := newSite(t)
	s.do(change(move(line+"/pump/flow", line+"/0")))
	for n := range 20 {
		s.do(change(move(fmt.Sprint(line, "/", n), fmt.Sprint(line, "/", n+1))))
	}
	s.do(change(move(line, plant+"/Mill"), put(plant+"/Mill/late", "Item", "")))
	for path, want := range map[string]bool{line + "/pump/flow": true, line + "/0": false, line + "/19": true, plant + "/Mill/20": true, line + "/late": false} {
		equal(t, fmt.Sprint(path, s.WasAt(s.Get(plant+"/Mill/20"), path)), fmt.Sprint(path, want))
	}
	equal(t, s.WasAt(s.Get(plant+"/Mill/late"), line+"/late"), true)
}
