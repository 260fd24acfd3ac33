package node_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

func TestAnUnfinishedWriteIsTrimmedAndReported(t *testing.T) {
	for name, debris := range map[string]func(segment []byte) []byte{
		"half a block": func(segment []byte) []byte { return segment[12:60] },
		"zeros":        func([]byte) []byte { return make([]byte, 5000) },
		"noise":        func([]byte) []byte { return []byte(strings.Repeat(rand.Text(), 30)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newWatched(t, "enabled=false")
			s.send(witness.Readings(0, 1000)...)
			written := s.segments(line)[0]
			s.stop(line)
			block, err := os.ReadFile(written)
			s.check(err)
			last := s.segments(line)[len(s.segments(line))-1]
			content, err := os.ReadFile(last)
			s.check(err)
			s.check(os.WriteFile(last, append(content, debris(block)...), 0o600))

			s.start(line)
			s.ctl("enable", buffer)
			s.verify(history.Allow{})
			expect(s.site, "trimmed bytes", s.status(line).Journal.Trimmed, len(debris(block)))
		})
	}
}

func TestAConnectorThatStartsAloneQueuesAndThenDeliversUnprompted(t *testing.T) {
	s := newWatched(t)
	s.stop(line)
	s.stop(plant)
	s.start(line)
	s.send(witness.Readings(0, 10)...)
	alone := s.status(buffer, s.at(line))
	expect(s.site, "the state", alone.State, "offline")
	expect(s.site, "the ledger", alone.Ledger, ledger{Accepted: 10, Queued: 10})
	if flow := alone.Flows[0]; flow.Connected || flow.OldestQueued == nil {
		t.Errorf("the flow is %+v", flow)
	}

	s.start(plant)
	s.verify(history.Allow{})
	await(s.site, "the new item's absence from the model", "", func() string { _, failure := s.try("get", line+"/temperature"); return failure })
}

func TestLargeStringsCrossTwoHops(t *testing.T) {
	s, far := newWatched(t), master+"/Far"
	s.addWatched(far, "enabled=false", "custom.properties.lines=10")
	s.address(far)
	for first := 0; first < 5000; first += 1000 {
		s.send(witness.Noise(first, first+1000, 3000)...) // 4,000 characters each
	}
	s.ctl("enable", far)
	s.verify(history.Allow{})
}

func TestSpaceIsReleasedOnlyWhenEveryStoreHasAcknowledged(t *testing.T) {
	s, down := newWatched(t), plant+"/Down"
	s.addWatched(down)
	s.ctl("set", down, `script=error("down")`)
	s.address(buffer, down)
	s.ctl("set", line, "journal.max_size=1MiB")
	for range 60 {
		s.check(s.sendNoise())
	}
	s.Verify(buffer, history.Allow{})
	expect(s.site, "the other ledger", s.status(down).Ledger, ledger{Accepted: 60 * noisePoints, Queued: 60 * noisePoints})
	if held := s.journalBytes(line); held < 60*noiseBytes {
		t.Fatalf("%d bytes cannot hold the backlog", held)
	}

	s.ctl("set", down, "script="+witness.Script)
	s.verify(history.Allow{})
	await(s.site, "the number of segments", 1, func() int { return len(s.segments(line)) })
}

func TestAFullJournalRefusesUntilItHasDrained(t *testing.T) {
	s := newWatched(t, "enabled=false")
	s.ctl("set", line, "journal.max_size=256KiB")
	s.fill()
	s.contains(s.awaitState(line, "bad").LastError, "256 KiB")

	s.ctl("enable", buffer)
	s.awaitState(line, "good")
	s.check(s.sendNoise())
	s.verify(history.Allow{})
}

func TestQualitiesArriveExactly(t *testing.T) {
	s := newSite(t, `local iter = ... for saf_id, _, v, q in iter() do print(tostring(v) .. " " .. q) iter:ack(saf_id) end`)
	s.check(s.client(line).Push(t.Context(),
		client.Point{Item: "a", Value: 1.5}, client.Point{Item: "a", Quality: 0x80310000},
		client.Point{Item: "a", Value: 2.5, Quality: 0x40920000}, client.Point{Item: "a", Value: 3.5, Quality: 0x00D80000},
	))
	s.awaitPrinted(buffer, "1.5 0", "nil 2150694912", "2.5 1083310080", "3.5 14155776")
}

func TestABrokenScriptHoldsItsPointsBesideAHealthyOne(t *testing.T) {
	for name, script := range map[string]string{
		"index of nil": "local iter = ...\nlocal missing\nreturn missing.field",
		"endless loop": "local iter = ...\nlocal n = 0\nwhile true do n = n + 1 end",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, logEach)
			broken := plant + "/Broken"
			s.addBuffer(broken, script, "processing.timeout=50ms", "processing.retry_latency=200ms")
			s.useStores(buffer, broken)
			s.push(line, 1, 5)
			await(s, "the error's naming line 3", true, func() bool { return strings.HasPrefix(s.status(broken).LastError, "script:3:") })
			bad := s.awaitState(broken, "bad")
			s.push(line, 6, 10)
			s.awaitLedger(buffer, delivered(10))

			s.ctl("set", broken, "script="+logEach, "processing.timeout=")
			s.awaitPrinted(broken, numbers(1, 10)...)
			mended := s.awaitState(broken, "good")
			if bad.Errors == 0 || mended.Errors != 0 || mended.LastError != "" {
				t.Errorf("errors went from %+v to %+v", bad, mended)
			}
		})
	}
}

func TestCleanRestartsRepeatNothing(t *testing.T) {
	s := newWatched(t)
	for i, path := range []string{line, plant, master, line} {
		s.send(witness.Readings(100*i, 100*i+100)...)
		s.stop(path)
		s.start(path)
		s.awaitState(line, "good")
	}
	s.verify(history.Allow{})
	expect(s.site, "the current value", s.value(line+"/temperature"), fmt.Sprint(witness.Readings(399, 400)[0].Value))
}

func TestASiteRunsAndRestartsWithoutTheMaster(t *testing.T) {
	s := newSite(t, count)
	for _, path := range []string{master, plant, line} {
		s.stop(path)
	}
	s.start(line)
	s.start(plant)
	s.push(line, 1, 10)
	s.awaitValue(buffer+"/sum", 55, s.at(plant))
	s.contains(s.ctl(s.at(plant), "tree", plant), "Line")
	own, warning, ok := s.run(s.at(plant), "tree", "--depth=1")
	expect(s, "the tree with no path", fmt.Sprint(strings.Fields(own), ok), "["+plant+" LocalCore Buffer Buffer Line Connector] true")
	s.contains(warning, "The master cannot be reached")
	for _, args := range [][]string{{"disable", buffer}, {"export"}, {"tree", master}} {
		s.refused("/System/Core cannot be reached", append(args, s.at(plant))...)
	}

	s.start(master)
	await(s, "the buffer's items in the model", true, func() bool { return strings.Contains(s.ctl("tree", buffer), "sum") })
}

func TestFiguresOfAnUnreachableSourceAreStale(t *testing.T) {
	s := newSite(t, count, "enabled=false")
	s.push(line, 1, 10)
	s.awaitLedger(buffer, ledger{Accepted: 10, Queued: 10})
	s.stop(line)
	s.awaitState(line, "offline")
	if stale := s.status(buffer); !stale.Stale || !stale.Flows[0].Stale || stale.Ledger.Queued != 10 {
		t.Errorf("the status is %+v", stale)
	}
	s.contains(s.ctl("disable", line), "not yet in effect")

	// Only the master and the store's host knew the figures.
	s.stop(plant)
	s.stop(master)
	s.start(master)
	s.contains(s.ctl("status", line, "-o", "json"), `"ledger": null`)
}

func TestALinkThatBrokeBetweenAScriptsWritesRepeatsNothing(t *testing.T) {
	s := newSite(t, `local iter = ... for saf_id, _, v in iter() do print(v) syslib.setvalue("/System/Core/copy", v) iter:ack(saf_id) end`)
	s.push(line, 1, 1)
	s.awaitLedger(buffer, delivered(1))
	s.stop(master)
	s.start(master)
	s.awaitState(line, "good")
	s.push(line, 2, 2)
	s.awaitLedger(buffer, delivered(2))
	expect(s, "what the script saw", fmt.Sprint(s.printed(buffer)), "[1 2]")
	expect(s, "the copy", s.value(master+"/copy"), "2")
}

func TestASilentConnectionDoesNotHoldUpAStop(t *testing.T) {
	s := newSite(t, count)
	silent, err := net.Dial("tcp", s.nodes[line].Listen)
	s.check(err)
	defer silent.Close()
	s.push(line, 1, 1) // on a later connection, so the node has accepted the silent one

	late := time.AfterFunc(10*time.Second, func() { _ = silent.Close() })
	s.stop(line)
	expect(s, "stopping in time", late.Stop(), true)
}
