package node_test

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestBenchMeasuresASetAndLeavesNoItems(t *testing.T) {
	s := newSite(t, `local iter = ...; local last; for id in iter() do last = id end; if last then iter:ack(last) end`)
	var result struct {
		Accepted  float64            `json:"accepted_per_second"`
		Delivered map[string]float64 `json:"delivered_per_second"`
	}
	s.check(json.Unmarshal([]byte(s.ctl("bench", line, "--set=cloud", "--points=2500", "--items=7", "-o", "json")), &result))
	if rate := result.Delivered[buffer]; len(result.Delivered) != 1 || rate <= 0 || rate > result.Accepted {
		t.Fatalf("got %+v", result)
	}
	s.awaitLedger(buffer, delivered(2500+200))
	s.refused(`no core at or above it has a data store set "nosuch"`, "bench", line, "--set=nosuch")
	s.refused("is not a core or connector", "bench", buffer)
	if tree := s.ctl("tree", line); strings.Contains(tree, "bench-") {
		t.Fatalf("it left\n%s", tree)
	}
}
