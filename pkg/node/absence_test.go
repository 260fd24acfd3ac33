package node_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestStatusNamesTheBrokenLinkFromBothSides(t *testing.T) {
	s := newSite(t, logEach)
	s.stop(plant)
	for _, path := range []string{plant, line, buffer} {
		s.awaitState(path, "offline")
		await(s, "a warning of "+path, true, func() bool {
			return strings.Contains(fmt.Sprint(s.status(path).Warnings), plant+" is out of reach since 20")
		})
	}
	expect(s, "the mentions of the link", strings.Count(s.ctl("status"), "--server "+s.nodes[plant].Listen), 1)
	await(s, "the connector's own warning", true, func() bool {
		own := fmt.Sprint(s.status(line, s.at(line)).Warnings)
		return strings.Contains(own, "no link to its parent since") && strings.Contains(own, s.nodes[plant].Listen)
	})
	s.contains(fmt.Sprint(s.status(plant, s.at(line)).Warnings), "cut off from the master")
	s.contains(s.ctl("ls", plant, s.at(line)), "the master is out of reach")

	// With no flags, it comes back where its child dials it.
	s.nodes[plant].Listen = ""
	s.start(plant)
	expect(s, "the warnings", fmt.Sprint(s.awaitState(line, "good").Warnings), "[]")
}

func TestLsListsChildrenAndSearches(t *testing.T) {
	s := newSite(t, logEach)
	const items = 1001 // more than a page
	model := "objects:\n"
	for n := range items {
		model += fmt.Sprintf("  - {path: %s/pump/tag%d, kind: Item, units: bar}\n", line, n)
	}
	s.ctl("apply", s.file(model))
	for args, want := range map[string]int{plant: 2, line + "/pump": items, "--search=PUMP/tag100": 2, "--store=" + buffer: items, buffer: 0} {
		var entries []struct{ Path string }
		s.check(json.Unmarshal([]byte(s.ctl("ls", args, "-o", "json")), &entries))
		expect(s, "the length of ls "+args, len(entries), want)
	}
	s.contains(strings.Join(strings.Fields(s.ctl("ls", "--search", "tag1000")), " "), line+"/pump/tag1000 Item cloud bar")
}
