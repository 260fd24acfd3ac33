package node_test

import (
	"os"
	"strings"
	"testing"

	"penstock/pkg/client"
)

// newBacklog queues the numbers 1 to 3 for a disabled buffer: for a declared item, and for a new one in a folder.
func newBacklog(t *testing.T) *site {
	s := newSite(t, logEach, "enabled=false")
	s.ctl("create", "Item", line+"/flow", "units=bar")
	s.push(line, 1, 2)
	s.check(s.client(line).Push(t.Context(), client.Point{Item: "pump/speed", Value: 3}))
	s.awaitLedger(buffer, ledger{Accepted: 3, Queued: 3})
	await(s, "the new item in the model", true, func() bool { _, _, ok := s.run("get", line+"/pump/speed"); return ok })
	return s
}

func (s *site) awaitBacklog(store string) {
	s.t.Helper()
	s.ctl("enable", store)
	s.awaitLedger(store, delivered(3))
	s.awaitPrinted(store, numbers(1, 3)...)
}

func TestTheGuardPassesABacklogWhoseItemsAreGoneAndWhoseOwnerWasRenamed(t *testing.T) {
	const mill = master + "/Mill"
	s := newBacklog(t)
	s.refused("cannot move", "mv", line+"/pump", plant+"/pump")
	s.stop(line)
	s.ctl("rm", line+"/flow")
	s.ctl("rm", line+"/pump/speed")
	s.ctl("mv", line+"/pump", plant+"/pump")
	s.ctl("mv", line, plant+"/Second")
	s.ctl("mv", plant+"/Second", plant+"/Third")
	s.ctl("create", "Connector", line)
	s.ctl("mv", plant, mill)
	s.ctl("enable", mill+"/Buffer")

	// The connector cannot hear of any of it, and sends under its first name.
	s.stop(master)
	s.start(line)
	await(s, "the points delivered", 3, func() int { return s.status(mill+"/Buffer", s.at(plant)).Ledger.Delivered })
	s.start(master)
	s.awaitState(mill+"/Third", "good")
	s.awaitBacklog(mill + "/Buffer")
}

func TestTheGuardPassesTheBacklogOfAReplacedNodeThatJoinsAgain(t *testing.T) {
	s := newBacklog(t)
	s.stop(line)
	token, _, _ := s.run("replace", line)
	s.nodes[line].Join = token
	s.start(line)
	s.awaitState(line, "good")
	s.ctl("enable", buffer)
	s.awaitPrinted(buffer, numbers(1, 3)...)
}

func TestTheGuardPassesABacklogFromUnderANameThatTheMasterHasLost(t *testing.T) {
	s := newSite(t, logEach, "enabled=false")
	goBack := waysBack()["restored"](s)
	s.awaitState(line, "good")
	s.ctl("mv", line, plant+"/Lost")
	s.ctl("create", "Item", plant+"/Lost/flow")
	s.push(line, 1, 3)
	s.stop(line)
	s.stop(master)
	s.check(os.RemoveAll(s.nodes[master].Data))
	goBack()
	s.start(master)
	s.awaitState(plant, "good")
	s.ctl("enable", buffer)

	s.stop(master)
	s.start(line)
	await(s, "the refusal in the status", true, func() bool {
		return strings.Contains(strings.Join(s.status(line, s.at(plant)).Warnings, "\n"), "is not below "+line)
	})
	s.start(master)
	s.awaitState(line, "good")
	s.awaitBacklog(buffer)
}
