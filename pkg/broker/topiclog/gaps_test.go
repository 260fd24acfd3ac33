package topiclog_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"penstock/pkg/broker/topiclog"
)

func TestSkipPassesNoMessageAndMostOfAQuietTopicsGaps(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		random, quiet := rand.New(rand.NewPCG(1, 2)), []string{"lasting/a", "lasting/b", "brief/a", "ram/a"}
		c := r.consume("lasting/a")
		var all []string
		for i := range 60 {
			topic := quiet[random.IntN(len(quiet))]
			r.must(r.try([]topiclog.Message{{Topic: topic, Payload: fmt.Append(nil, i), Retain: random.IntN(2) == 0}}))
			if r.fill(0, 1+random.IntN(2500), 1, "busy"); topic == "lasting/a" {
				all = append(all, fmt.Sprint(i))
			}
			if time.Sleep(time.Minute + 10*time.Second); i == 30 {
				r.cut()
				c = r.Consumer("forward")
			}
		}
		for _, f := range []struct {
			filter string
			topics []string
		}{{"lasting/a", quiet[:1]}, {"lasting/#", quiet[:2]}, {"brief/a", quiet[2:3]}, {"ram/+", quiet[3:]}} {
			skipped := uint64(0)
			for id, next := uint64(1), uint64(0); id < r.End(); id++ {
				if id >= next && id%100 == 1 {
					next = r.Skip(id, slices.Values([]string{f.filter}))
					skipped += next - id
				}
				messages, _, err := r.Fetch(id)
				r.must(err)
				if len(messages) > 0 && messages[0].ID < next && slices.Contains(f.topics, messages[0].Topic) && !r.Purged(&messages[0]) {
					t.Fatalf("%s skips message %d", f.filter, messages[0].ID)
				}
			}
			if f.filter != "ram/+" && skipped < r.End()/2 {
				t.Errorf("%s skips only %d of %d", f.filter, skipped, r.End())
			}
		}
		r.equal(r.payloads("lasting/a", 0), all)
		for count := 1; count <= len(all); count++ {
			starts, err := r.Last(r.t.Context(), map[string]uint64{"lasting/a": uint64(count), "lasting/b": 2})
			r.must(err)
			r.equal(r.payloads("lasting/a", starts["lasting/a"]), all[len(all)-count:])
		}
		var consumed []string
		for len(consumed) < len(all) {
			batch, err := c.Next(r.t.Context())
			r.must(err)
			for _, m := range batch {
				consumed = append(consumed, string(m.Payload))
			}
		}
		r.equal(consumed, all)
	})
}

func TestAVolatileMessageIsInNoGapOfItsCommit(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		kept := []topiclog.Message{{Topic: "ram", Payload: []byte("x"), Retain: true}}
		busy := slices.Repeat([]topiclog.Message{{Topic: "busy"}}, 2000)
		r.must(r.try(slices.Concat(kept, busy, []topiclog.Message{{Topic: "ram"}}, busy, kept)))
		if next := r.Skip(2, slices.Values([]string{"ram"})); next > 2002 {
			t.Errorf("it skips to %d", next)
		}
	})
}
