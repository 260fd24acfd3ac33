package cli_test

import (
	"fmt"
	"strings"
	"testing"

	penstockv1 "penstock/proto/penstock/v1"
)

func TestAFleetFitsOneScreenWithItsProblemsFirst(t *testing.T) {
	var objects []*penstockv1.ObjectStatus
	add := func(path, kind, state string) *penstockv1.ObjectStatus {
		o := &penstockv1.ObjectStatus{Path: path, Kind: kind, State: state, Ledger: &penstockv1.Ledger{}}
		if kind != "Buffer" {
			o.Nodes = []*penstockv1.NodeStatus{{Version: "v1.0.0"}}
		}
		objects = append(objects, o)
		return o
	}
	add("/System/Core", "Core", "good")
	for n := range 10 {
		core, state := fmt.Sprint("/System/Core/Plant", n), "good"
		if n == 4 {
			state = "offline"
		}
		add(core, "LocalCore", state)
		for line := range 13 {
			add(fmt.Sprint(core, "/Hall/Line", line), "Connector", state)
		}
		add(core+"/Hall/Line0/A", "Buffer", state)
		add(core+"/B", "Buffer", state)
	}
	objects[2].State, objects[3].Warnings = "offline", []string{"its journal is damaged"}
	objects[1+4*16].Warnings = []string{"/System/Core/Plant4 is out of reach since 08:00: see its log"}
	last := objects[len(objects)-1]
	last.State, last.LastError, last.Ledger.Queued = "bad", "the broker is down\nand more", 12
	s := newSite(t, func(s *site) { s.status.objects = objects })

	screen := s.ok("status")
	s.has(screen, "CAUSE /System/Core/Plant9/B bad 12 the broker is down /System/Core/Plant4 offline 0 out of reach since 08:00, with 15 below it "+
		"/System/Core/Plant0/Hall/Line0 offline 0 out of reach /System/Core/Plant0/Hall/Line1 good 0 its journal is damaged KIND",
		"Connector 116 0 14 0", "v1.0.0 on 141 nodes")
	if t.Log("\n" + screen); strings.Count(screen, "\n") > 24 {
		t.Error("that is more than a screen")
	}
	if rows := strings.Count(s.ok("status", "--all"), " Connector "); rows != 130 {
		t.Errorf("--all lists %d connectors", rows)
	}
	if listed := strings.Count(s.ok("status", "-o", "json"), `"path"`); listed != len(objects) {
		t.Errorf("the JSON has %d objects", listed)
	}
}
