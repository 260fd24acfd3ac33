package node_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"penstock/integration/history"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

func (s *site) awaitWarning(path, want string) {
	s.t.Helper()
	await(s, "the warning of "+path, want, func() string {
		warnings := strings.Join(s.status(path).Warnings, "\n")
		if strings.Contains(warnings, want) {
			return want
		}
		return warnings
	})
}

// named moves points to another item.
func named(item string, points []client.Point) []client.Point {
	for i := range points {
		points[i].Item = item
	}
	return points
}

// strand leaves points queued for a disabled buffer, and the connector stopped once it has reported them.
func (s *watched) strand(points []client.Point) {
	s.t.Helper()
	before := s.status(buffer).Ledger
	s.ctl("disable", buffer)
	s.send(points...)
	before.Accepted, before.Queued = before.Accepted+len(points), len(points)
	await(s.site, "the ledger that the store's host knows", before, func() ledger {
		s.stop(line)
		known := s.status(buffer, s.at(plant)).Ledger
		if known != before {
			s.start(line) // a new link begins with a report
			s.awaitState(line, "good")
		}
		return known
	})
}

func TestAWipedConnectorRejoinsAndItsNewPointsArrive(t *testing.T) {
	for name, c := range map[string]struct {
		restarted []string
		stranded  int
	}{
		"with nothing queued":             {},
		"with a backlog":                  {stranded: 30},
		"with the store's host restarted": {restarted: []string{plant, master}, stranded: 30},
	} {
		t.Run(name, func(t *testing.T) {
			s := newWatched(t)
			s.send(witness.Readings(0, 100)...)
			s.verify(history.Allow{})
			if c.stranded > 0 {
				s.strand(witness.Readings(100, 100+c.stranded))
			}
			s.stop(line)
			for _, path := range c.restarted {
				s.stop(path)
				s.start(path)
			}
			s.awaitState(plant, "good")
			s.join(line)
			s.ctl("enable", buffer)

			// The new name comes first, so that it would take the old one's id if the node used its ids again.
			s.send(named("pressure", witness.Readings(200, 225))...)
			s.send(witness.Readings(225, 250)...)
			s.verify(history.Allow{Dropped: uint64(c.stranded)})
			s.awaitWarning(line, "went back")
		})
	}
}

// backUp copies the stopped connector's folder, and gives the way to put it back.
func (s *site) backUp() (restore func()) {
	s.t.Helper()
	folder, backup := s.nodes[line].Data, filepath.Join(s.t.TempDir(), "backup")
	s.check(os.CopyFS(backup, os.DirFS(folder)))
	return func() {
		s.t.Helper()
		s.check(os.RemoveAll(folder))
		s.check(os.CopyFS(folder, os.DirFS(backup)))
	}
}

func TestARestoredConnectorsNewPointsArrive(t *testing.T) {
	for name, c := range map[string]struct {
		queued, stranded int
		alone            bool
	}{
		"from a drained backup":           {},
		"from a backup with a backlog":    {queued: 40},
		"over a backlog":                  {stranded: 30},
		"with new points before it links": {queued: 40, stranded: 30, alone: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newWatched(t)
			s.send(witness.Readings(0, 100)...)
			s.verify(history.Allow{})
			if c.queued > 0 {
				s.strand(witness.Readings(100, 100+c.queued))
			}
			s.stop(line)
			restore := s.backUp()
			s.start(line)
			s.ctl("enable", buffer)
			s.send(named("level", witness.Readings(200, 300))...)
			s.verify(history.Allow{})
			if c.stranded > 0 {
				s.strand(witness.Readings(300, 300+c.stranded))
			}
			s.stop(line)

			restore()
			if c.alone {
				s.stop(plant)
			}
			s.start(line)
			// These reuse the saf_ids, and the item's id, of points that the store has acknowledged.
			s.send(named("pressure", witness.Readings(400, 450))...)
			if c.alone {
				s.start(plant)
			}
			s.ctl("enable", buffer)
			// What was queued in the backup may come again, under its old ids.
			s.verify(history.Allow{Dropped: uint64(c.stranded), Repeats: uint64(c.queued)})
			s.awaitWarning(line, "went back")
		})
	}
}

func TestReplacingADeadConnectorBooksItsBacklogWhichItsDiskCanStillGive(t *testing.T) {
	s := newWatched(t)
	s.send(witness.Readings(0, 100)...)
	s.verify(history.Allow{})
	backlog := append(witness.Readings(100, 150), witness.Noise(0, 50, 20)...)
	s.strand(backlog)
	s.ctl("enable", buffer)

	token, _, ok := s.run("replace", line)
	expect(s.site, "the command's success", ok, true)
	// The books are closed before any new machine joins.
	s.awaitLedger(buffer, ledger{Accepted: 200, Delivered: 100, Dropped: 100})

	// The old machine may come back to life, but cannot link.
	s.nodes["old"] = s.nodes[line]
	s.start("old")
	await(s.site, "the old node's state", "bad", func() string { return s.status(line, s.at("old")).State })
	s.stop("old")

	fresh := *s.nodes["old"]
	fresh.Data, fresh.Join = filepath.Join(s.dir, "replacement"), token
	s.nodes[line] = &fresh
	s.start(line)
	s.send(witness.Readings(200, 250)...)
	s.verify(history.Allow{Dropped: 100})

	s.contains(s.ctl("journal", "verify", s.nodes["old"].Data), buffer)
	dump, _, ok := s.run("journal", "dump", s.nodes["old"].Data)
	expect(s.site, "the dump's success", ok, true)
	s.Forget()
	offer := s.Offer(s.target, backlog...)
	s.ctl("push", s.file(dump))
	offer.Accept()
	s.verify(history.Allow{})
}

func TestWhatReplaceBookedStaysBooked(t *testing.T) {
	s := newWatched(t)
	s.send(witness.Readings(0, 1)...)
	s.verify(history.Allow{})
	s.ctl("disable", buffer)
	s.send(witness.Readings(1, 101)...)
	s.awaitLedger(buffer, ledger{Accepted: 101, Delivered: 1, Queued: 100})
	s.stop(line)
	token, _, _ := s.run("replace", line)
	s.awaitLedger(buffer, ledger{Accepted: 101, Delivered: 1, Dropped: 100})

	s.nodes[line].Data, s.nodes[line].Join = filepath.Join(s.dir, "replacement"), token
	s.start(line)
	s.ctl("enable", buffer)
	s.send(witness.Readings(200, 250)...)
	s.verify(history.Allow{Dropped: 100})
}

func TestACleanStopReportsTheLastFigures(t *testing.T) {
	s := newWatched(t)
	s.send(witness.Readings(0, 1)...)
	s.verify(history.Allow{})
	s.ctl("disable", buffer)
	s.send(witness.Readings(1, 101)...)
	s.stop(line)
	expect(s.site, "the ledger", s.status(buffer).Ledger, ledger{Accepted: 101, Delivered: 1, Queued: 100})
}

func TestTheLedgerCountsEachPointOnceWhenCopiesOfAFolderTakeTurns(t *testing.T) {
	s := newWatched(t)
	s.send(witness.Readings(0, 100)...)
	s.verify(history.Allow{})
	s.stop(line)
	folders := []string{s.nodes[line].Data, filepath.Join(s.dir, "copy")}
	s.check(os.CopyFS(folders[1], os.DirFS(folders[0])))

	for turn := range 4 {
		s.nodes[line].Data = folders[turn%2]
		s.start(line)
		s.send(witness.Readings(100+10*turn, 110+10*turn)...)
		s.verify(history.Allow{})
		s.stop(line)
	}
}
