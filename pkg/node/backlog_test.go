package node_test

import (
	"fmt"
	"testing"

	"penstock/integration/history"
	"penstock/integration/witness"
)

func TestAStalledStorePinsOnlyItsOwnPoints(t *testing.T) {
	const limit, pushes = 256 << 10, 100 // four times the limit
	s, stalled := newWatched(t), plant+"/Stalled"
	s.addWatched(stalled, "enabled=false")
	s.ctl("set", plant, fmt.Sprintf(`data_store_sets=[{"name": "cloud", "stores": [%q]}, {"name": "rare", "stores": [%q, %q]}]`, buffer, buffer, stalled))
	s.ctl("create", "Item", line+"/temperature", "archive=rare")
	s.ctl("set", line, fmt.Sprint("journal.max_size=", limit))
	rare := witness.Target{Source: line, Stores: []string{buffer, stalled}}
	for n := range pushes {
		await(s.site, "the refusal", nil, s.sendNoise)
		await(s.site, "the refusal", nil, func() error { return s.offer(rare, witness.Readings(n, n+1)...) })
	}
	s.verify(history.Allow{})
	await(s.site, "the journal's having shrunk", true, func() bool { return s.journalBytes(line) < limit/2+limit/8 })

	s.stop(line)
	s.start(line)
	s.ctl("enable", stalled)
	expect(s.site, "what the stalled store got", s.Verify(stalled, history.Allow{}).Delivered, pushes)
	s.verify(history.Allow{})
}

func TestDropOldestCountsExactlyWhatNeverArrives(t *testing.T) {
	const limit, pushes = 256 << 10, 100 // four times the limit
	s, stalled := newWatched(t), plant+"/Stalled"
	messages := s.addWatched(stalled, "enabled=false")
	s.address(buffer, stalled)
	s.ctl("set", line, fmt.Sprint("journal.max_size=", limit), "journal.when_full=drop_oldest")
	for n := range pushes {
		s.check(s.sendNoise())
		if n%10 == 0 { // so that the healthy store is never the limit behind
			s.Verify(buffer, history.Allow{})
		}
		if n == pushes/2 {
			s.stop(line)
			s.start(line)
		}
	}
	s.Verify(buffer, history.Allow{})
	if held := s.journalBytes(line); held > limit+limit/4 {
		t.Errorf("the journal takes %d bytes", held)
	}

	s.ctl("enable", stalled)
	got := s.Verify(stalled, history.Allow{Dropped: history.Any})
	if got.Dropped == 0 || got.Delivered*noiseBytes/noisePoints < limit/2 {
		t.Fatalf("the ledger is %+v, want some dropped and most of a journal kept", got)
	}
	// Since the rest came in order, it is the newest.
	lines, err := witness.Parse(messages()[0])
	s.check(err)
	oldest := witness.Noise(int(got.Dropped), int(got.Dropped)+1, noiseBytes/noisePoints)
	expect(s.site, "the oldest point kept", lines[0].Point, witness.Recorded(oldest)[0])
}

func TestDropOldestAgreesWithAStoreThatHadPointsInHand(t *testing.T) {
	s := newWatched(t)
	s.ctl("set", line, "journal.max_size=256KiB", "journal.when_full=drop_oldest")
	s.broker.DenyWrites("#")
	s.check(s.sendNoise())
	s.awaitState(buffer, "bad")
	for range 50 {
		s.check(s.sendNoise())
	}
	s.broker.AllowWrites("#")
	if got := s.Verify(buffer, history.Allow{Dropped: history.Any}); got.Dropped == 0 {
		t.Errorf("the ledger is %+v, want some dropped", got)
	}
}
