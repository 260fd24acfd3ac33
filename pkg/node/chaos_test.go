package node_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"penstock/pkg/client"
)

// copyEach passes points on to an item of its host, so that whatever it repeats shows downstream.
const copyEach = `
local iter = ...
for saf_id, _, v in iter() do
  syslib.setvalue("copies/" .. iter.compoid, v)
  iter:ack(saf_id)
end`

// checkCounting expects each item to count up from 1. At a 0 it prints how far the item got, or the first fault.
const checkCounting = `
local iter = ...
local state = iter.state
for saf_id, prp_id, v in iter() do
  local item = tostring(prp_id)
  local last = state[item] or 0
  if v == 0 then
    print(state.fault or last)
  elseif v ~= last + 1 then
    state.fault = state.fault or v .. " came after " .. last
  end
  state[item] = v
  iter:ack(saf_id)
end`

// counter pushes 1, 2, 3 and so on to one item, through every outage.
type counter struct {
	stream *client.Stream
	writer *client.Writer
	item   string
	last   int
}

func (c *counter) push(ctx context.Context, count int) error {
	for range count {
		c.last++
		c.writer.AddFloat(c.item, float64(c.last), 0, int64(c.last))
	}
	if err := c.writer.Flush(); err != nil {
		return err
	}
	return c.stream.Wait(ctx, c.stream.Sent())
}

func TestNothingIsLostOrRepeatedThroughRestartsAndEditsUnderLoad(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { chaos(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func chaos(t *testing.T, random *rand.Rand) {
	s, checker := newSite(t, copyEach), master+"/Checker"
	s.addBuffer(checker, checkCounting, "limits.call_items=7")
	s.ctl("set", plant, `data_store_sets=[{"name": "cloud", "stores": ["`+buffer+`", "`+checker+`"]}, {"name": "copies", "stores": ["`+checker+`"]}]`)
	s.ctl("create", "Folder", plant+"/copies", "archive=copies")
	s.ctl("create", "Item", plant+"/flow", "archive=cloud")
	s.ctl("set", line, "journal.max_size=256KiB") // so that segments come and go

	// Each is pushed to the other's node, which passes it on.
	var counters []*counter
	for node, item := range map[string]string{plant: line + "/flow", line: plant + "/flow"} {
		stream := client.NewStream(t.Context(), s.client(node).Conn(), client.StreamOptions{RetryFor: time.Minute})
		counters = append(counters, &counter{stream: stream, writer: client.NewWriter(stream), item: item})
	}
	load, stopLoad := context.WithCancel(t.Context())
	var pushing sync.WaitGroup
	defer pushing.Wait()
	defer stopLoad()
	for _, c := range counters {
		pushing.Go(func() {
			for tick := time.Tick(5 * time.Millisecond); c.push(load, 20) == nil && load.Err() == nil; {
				<-tick
			}
		})
	}

	components := []string{master, plant, line}
	for step := range 24 {
		component, store := components[random.IntN(3)], []string{buffer, checker}[random.IntN(2)]
		switch random.IntN(7) {
		case 0:
			s.stop(component)
			s.start(component)
			s.awaitState(line, "good")
		case 1:
			s.ctl("set", store, fmt.Sprint("limits.max_items=", 50+random.IntN(500)), fmt.Sprint("processing.parallel=", random.IntN(2) == 0))
		case 2:
			s.ctl("disable", store)
			s.ctl("enable", store)
		case 3:
			s.ctl("set", checker, "processing.suppress_acks=true")
			s.ctl("set", checker, "processing.suppress_acks=false")
		default:
			moved := fmt.Sprint(component, "/Checker", step)
			s.ctl("mv", checker, moved)
			checker = moved
		}
	}
	stopLoad()
	pushing.Wait()

	// Both end on the same number, so that the order of the verdicts does not matter.
	last := max(counters[0].last, counters[1].last) + 1
	for _, c := range counters {
		s.check(c.push(t.Context(), last-c.last))
		c.last = -1
		s.check(c.push(t.Context(), 1))
		s.check(c.stream.Close())
	}
	s.awaitLedger(buffer, delivered(2*(last+1)))
	s.awaitLedger(checker, delivered(4*(last+1)))
	expect(s, "the checker's verdict", fmt.Sprint(s.printed(checker)), fmt.Sprint([]int{last, last, last, last}))
}
