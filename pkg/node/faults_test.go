package node_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/client"
)

func TestAnUnfinishedWriteIsTrimmedAndReported(t *testing.T) {
	for name, debris := range map[string]func(segment []byte) []byte{
		"half a block": func(segment []byte) []byte { return segment[12:60] },
		"zeros":        func([]byte) []byte { return make([]byte, 5000) },
		"noise":        func([]byte) []byte { return []byte(strings.Repeat(rand.Text(), 30)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, count, "enabled=false")
			s.push(line, 1, 1000)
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
			s.awaitValue(buffer+"/sum", 500500)
			s.awaitLedger(buffer, delivered(1000))
			expect(s, "trimmed bytes", s.status(line).Journal.Trimmed, len(debris(block)))
		})
	}
}

func TestAConnectorThatStartsAloneQueuesAndThenDeliversUnprompted(t *testing.T) {
	s := newSite(t, logEach)
	s.stop(line)
	s.stop(plant)
	s.start(line)
	s.push(line, 1, 10)
	alone := s.status(buffer, s.at(line))
	expect(s, "the state", alone.State, "offline")
	expect(s, "the ledger", alone.Ledger, ledger{Accepted: 10, Queued: 10})
	if flow := alone.Flows[0]; flow.Connected || flow.OldestQueued == nil {
		t.Errorf("the flow is %+v", flow)
	}

	s.start(plant)
	s.awaitLedger(buffer, delivered(10))
	s.awaitPrinted(buffer, numbers(1, 10)...)
	await(s, "the new item's absence from the model", "", func() string { _, failure := s.try("get", line+"/flow"); return failure })
}

func TestLargeStringsCrossTwoHops(t *testing.T) {
	s := newSite(t, count)
	far := master + "/Far"
	s.addBuffer(far, count, "enabled=false")
	s.useStores(far)
	c := s.client(line)
	for range 5 {
		points := make([]client.Point, 1000)
		for i := range points {
			var text strings.Builder
			for text.Len() < 4000 {
				text.WriteString(rand.Text())
			}
			points[i] = client.Point{Item: "note", Value: text.String()[:4000]}
		}
		s.check(c.Push(t.Context(), points...))
	}
	s.ctl("enable", far)
	s.awaitLedger(far, delivered(5000))
	s.awaitValue(far+"/sum", 5000*4000)
}

// pushNoise pushes about 26 kB that do not compress.
func pushNoise(s *site, c *client.Client) error {
	points := make([]client.Point, 1000)
	for i := range points {
		points[i] = client.Point{Item: "noise", Value: rand.Text()}
	}
	return c.Push(s.t.Context(), points...)
}

func TestSpaceIsReleasedOnlyWhenEveryStoreHasAcknowledged(t *testing.T) {
	s := newSite(t, count)
	down := plant + "/Down"
	s.addBuffer(down, `error("down")`)
	s.useStores(buffer, down)
	s.ctl("set", line, "journal.max_size=1MiB")
	c := s.client(line)
	for range 25 {
		s.check(pushNoise(s, c))
	}
	s.awaitLedger(buffer, delivered(25000))
	expect(s, "the other ledger", s.status(down).Ledger, ledger{Accepted: 25000, Queued: 25000})
	if held := len(s.segments(line)); held < 5 {
		t.Fatalf("%d segments hold the backlog, want many", held)
	}

	s.ctl("set", down, "script="+count)
	s.awaitLedger(down, delivered(25000))
	s.awaitValue(down+"/count", 25000)
	await(s, "the number of segments", 1, func() int { return len(s.segments(line)) })
}

func TestAFullJournalRefusesUntilItHasDrained(t *testing.T) {
	s := newSite(t, count, "enabled=false")
	s.ctl("set", line, "journal.max_size=256KiB")
	c, accepted := s.client(line), 0
	err := pushNoise(s, c)
	for ; err == nil && accepted < 100_000; err = pushNoise(s, c) {
		accepted += 1000
	}
	expect(s, "the code", status.Code(err), codes.Unavailable)
	s.contains(status.Convert(err).Message(), "the journal is full")
	s.contains(s.awaitState(line, "bad").LastError, "256 KiB")

	s.ctl("enable", buffer)
	s.awaitState(line, "good")
	s.check(pushNoise(s, c))
	s.awaitLedger(buffer, delivered(accepted+1000))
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
	s := newSite(t, count)
	for i, path := range []string{line, plant, master, line} {
		s.push(line, 100*i+1, 100*i+100)
		s.stop(path)
		s.start(path)
		s.awaitState(line, "good")
	}
	s.awaitLedger(buffer, delivered(400))
	s.awaitValue(buffer+"/sum", 400*401/2)
	expect(s, "the current value", s.value(line+"/flow"), "400")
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
	s.refused("/System/Core cannot be reached", s.at(plant), "disable", buffer)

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
