package node_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"penstock/integration/service"
	"penstock/pkg/node"
	"penstock/pkg/node/founding"
)

// The master's other nodes, as keys of site.nodes.
const second, third = "second", "third"

type memberStatus struct {
	Address                  string
	Leader, Reachable, Voter bool
}

func (s *site) members(via string) (list []memberStatus) {
	s.t.Helper()
	output, _ := s.try(s.at(via), "status", master, "-o", "json")
	var status struct{ Nodes []memberStatus }
	_ = json.Unmarshal([]byte(output), &status) // a node that is starting has none
	return status.Nodes
}

func (s *site) addMembers(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.nodes[name] = &process{Options: node.Options{Data: filepath.Join(s.dir, name), Listen: service.FreeAddress(s.t), Join: s.insist("token", master)}}
		s.start(name)
	}
	await(s, "the number of voters", len(names)+1, func() int {
		return len(slices.DeleteFunc(s.members(master), func(m memberStatus) bool { return !m.Voter || !m.Reachable }))
	})
}

// insist is ctl for a master of several nodes, where a busy machine may cause an election at any time. The call must bear repeating.
func (s *site) insist(args ...string) (output string) {
	s.t.Helper()
	await(s, fmt.Sprint("the failure of ctl ", args), "", func() (failure string) {
		output, failure = s.try(args...)
		return failure
	})
	return output
}

// refusedUnder expects a refusal while a certain node leads.
func (s *site) refusedUnder(leader, cause string, args ...string) {
	s.t.Helper()
	await(s, fmt.Sprint("the refusal of ctl ", args), cause, func() string {
		s.insist("cluster", "handover", leader)
		if _, failure := s.try(args...); !strings.Contains(failure, cause) {
			return failure
		}
		return cause
	})
}

// leader waits for one, and gives its key in site.nodes.
func (s *site) leader(via string) (name string) {
	s.t.Helper()
	await(s, "there being a leader", true, func() bool {
		for _, m := range s.members(via) {
			for key, p := range s.nodes {
				if m.Leader && m.Address == p.Listen && p.stop != nil {
					name = key
				}
			}
		}
		return name != ""
	})
	return name
}

func TestAnyNodeOfTheMasterTakesEditsAndPointsThroughAHandover(t *testing.T) {
	s, central := newSite(t, count), master+"/Central"
	s.addBuffer(central, count)
	s.useStores(central)
	s.ctl("set", master, "archive=own", `data_store_sets=[{"name": "own", "stores": ["`+buffer+`"]}]`)
	s.addMembers(second, third)

	s.push(line, 1, 100)
	s.awaitLedger(central, delivered(100))
	for i, name := range []string{second, third, master} {
		await(s, "the leader", name, func() string {
			s.contains(s.insist(s.at(third), "cluster", "handover", s.nodes[name].Listen), "leads")
			return s.leader(second)
		})
		s.insist(s.at(second), "set", central, fmt.Sprint("description=", i))
		s.push(line, 100*i+101, 100*i+200)
		s.push(second, i+1, i+1)
		s.push(third, i+11, i+11)
		s.awaitValue(master+"/flow", i+11)
	}
	s.awaitLedger(central, delivered(400))
	s.awaitValue(central+"/sum", 400*401/2, s.at(line))
	s.awaitLedger(buffer, delivered(6))
}

func TestTheMasterOutlastsOneNodeAndIsRecoveredFromTwo(t *testing.T) {
	s := newSite(t, count)
	s.addMembers(second, third)
	s.push(master, 1, 1)
	s.insist("get", master+"/flow")
	s.stop(master)
	s.leader(second)
	s.refused("may have one on node 1 of /System/Core", s.at(second), "read", master+"/flow")
	await(s, "the folder's existing", true, func() bool { // an election may hide that a try worked
		_, failure := s.try(s.at(second), "create", "Folder", master+"/Kept")
		return strings.Contains(failure, "exists")
	})
	s.contains(s.insist(s.at(second), "set", master+"/Kept", "description=kept"), "node 1 of /System/Core")
	await(s, "the site's reaching the master", "", func() string { _, failure := s.try(s.at(line), "get", master+"/Kept"); return failure })

	s.stop(third)
	s.stop(second)
	s.start(second)
	s.refused("has no leader", s.at(second), "create", "Folder", master+"/Refused")
	s.contains(s.ctl(s.at(second), "tree", master), "Kept")

	s.stop(second)
	removed, err := founding.Recover(s.nodes[second].Data)
	s.check(err)
	expect(s, "the nodes shut out", fmt.Sprint(removed), fmt.Sprint([]string{s.nodes[master].Listen, s.nodes[third].Listen}))
	s.start(second)
	s.ctl(s.at(second), "mv", master+"/Kept", master+"/Moved")
	await(s, "the site's state", "good", func() string { return s.status(line, s.at(second)).State })
	expect(s, "the number of nodes", len(s.members(second)), 1)
}

func TestRemovingANodeOfTheMasterKeepsItsQuorumAndItsPoints(t *testing.T) {
	s := newSite(t, count, "enabled=false")
	s.ctl("set", master, "archive=own", `data_store_sets=[{"name": "own", "stores": ["`+buffer+`"]}]`)
	s.refused("last node", "cluster", "remove", "1")
	s.addMembers(second, third)
	s.push(third, 1, 10)
	s.refusedUnder("1", "is the leader", "cluster", "remove", "1")
	s.refusedUnder("1", "has points queued", "cluster", "remove", "3")
	s.stop(third)
	s.refusedUnder("1", "for a quorum", "cluster", "remove", "2")
	s.refusedUnder("1", "may hold points", "cluster", "remove", "3")
	if notes := s.removeMember("3", "--force"); notes != "" {
		s.contains(notes, "counts as dropped (10)")
	}
	s.awaitLedger(buffer, ledger{Accepted: 10, Dropped: 10})
	s.removeMember("2")
	s.stop(second)
	s.insist("enable", buffer)
}

// removeMember gives the notes, or none if an election hid the answer.
func (s *site) removeMember(args ...string) (notes string) {
	s.t.Helper()
	await(s, "the failure of the removal", "", func() (failure string) {
		s.insist("cluster", "handover", "1")
		if notes, failure = s.try(append([]string{"cluster", "remove"}, args...)...); strings.Contains(failure, "has no node with") || strings.Contains(notes, "the node is removed") {
			notes = ""
			return ""
		}
		return failure
	})
	return notes
}

func TestANodeOfTheMasterIsFoundAtItsNewAddress(t *testing.T) {
	s := newSite(t, count)
	s.addMembers(second, third)
	s.stop(third)
	s.nodes[third].Listen = service.FreeAddress(t)
	s.start(third)
	s.insist("cluster", "handover", s.nodes[third].Listen)
	s.stop(second)
	s.insist(s.at(third), "set", plant, "description=moved")
}

func TestARecoveredNodeIsNotNamedAmongTheFormerOnes(t *testing.T) {
	s := newSite(t, count)
	s.addMembers(second)
	s.removeMember("2", "--force")
	s.stop(second)
	s.nodes[second].Data, s.nodes[second].Join = filepath.Join(s.dir, "replacement"), s.insist("token", master)
	s.start(second)
	s.insist("cluster", "handover", "3")
	s.stop(second)
	removed, err := founding.Recover(s.nodes[second].Data)
	s.check(err)
	expect(s, "the nodes shut out", fmt.Sprint(removed), fmt.Sprint([]string{s.nodes[master].Listen}))
}

func TestARemovedNodeEndsAndItsClientsTurnToAnother(t *testing.T) {
	s := newSite(t, count)
	s.addMembers(second)
	s.insist("cluster", "handover", "2")
	s.contains(s.ctl("cluster", "remove", "1", "--force"), "wipe its data folder") // through that very node
	await(s, "the removed node's being gone", true, func() bool {
		_, failure := s.try(s.at(master), "read", master+"/flow")
		return strings.Contains(failure, "cannot reach the node")
	})
	expect(s, "its ending for the removal", errors.Is(s.nodes[master].stop(), node.ErrRemoved), true)
	s.insist("set", plant, "description=alone")
}
