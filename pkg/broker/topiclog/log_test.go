package topiclog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/broker/topiclog"
	"penstock/pkg/journal"
	"penstock/pkg/journal/crashfs"
)

// rig is a log on a disk in memory, under a clock that only sleeping moves.
// Topics that start with "brief" are kept for an hour, "ram" in memory, and the rest for ever.
type rig struct {
	*topiclog.Log
	t       *testing.T
	disk    *crashfs.Disk
	options topiclog.Options
	stop    func()
}

func with(t *testing.T, limits topiclog.Limits, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		o := topiclog.Options{Limits: limits, Log: slog.New(slog.DiscardHandler)}
		o.Retention = func(topic string) topiclog.Retention {
			if strings.HasPrefix(topic, "brief") {
				return topiclog.Retention{Keep: time.Hour}
			}
			return topiclog.Retention{Volatile: strings.HasPrefix(topic, "ram")}
		}
		r := &rig{t: t, disk: crashfs.New(1), options: o}
		r.open()
		defer func() { r.stop() }()
		test(r)
	})
}

func roomy() topiclog.Limits { return topiclog.Limits{MaxSize: 1 << 30} }

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) equal(got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Fatalf("got %.300v, want %.300v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) purge(matching string) {
	_, err := r.Purge(r.t.Context(), matching)
	r.must(err)
}

func (r *rig) consume(filter string) *topiclog.Consumer {
	r.Assign(map[string]topiclog.Role{"forward": {Filter: filter}})
	return r.Consumer("forward")
}

func (r *rig) open() {
	r.options.FS = r.disk.Mount()
	log, err := topiclog.Open(r.options)
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- log.Run(ctx) }()
	r.Log, r.stop = log, func() {
		cancel()
		_ = errors.Join(<-done, log.Close()) // which fail after a power cut
	}
}

func (r *rig) cut() {
	r.disk.DropUnsynced()
	r.stop()
	r.open()
}

func (r *rig) try(messages []topiclog.Message, acks ...topiclog.Ack) error {
	receipt, err := r.Publish(r.t.Context(), messages, acks...)
	if err != nil {
		return err
	}
	return receipt.Wait(r.t.Context())
}

// fill publishes numbered messages of a size to the topics in turn.
func (r *rig) fill(first, count, size int, topics ...string) {
	r.t.Helper()
	var messages []topiclog.Message
	for i := range count {
		for _, topic := range topics {
			messages = append(messages, topiclog.Message{Topic: topic, Payload: fmt.Appendf(nil, "%-*d", size, first+i)})
		}
	}
	r.must(r.try(messages))
}

func (r *rig) payloads(topic string, from uint64) (found []string) {
	for m, err := range r.Read(r.t.Context(), topic, from) {
		r.must(err)
		found = append(found, string(bytes.TrimSpace(m.Payload)))
	}
	return found
}

func (r *rig) count(topic string) uint64 {
	info, _ := r.Topic(topic)
	return info.Messages
}

func TestEveryPartOfAMessageSurvivesAPowerCut(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		r.SetTransform(func(m *topiclog.Message) *topiclog.Result {
			return map[byte]*topiclog.Result{1: {Fields: []byte("{}"), Output: []byte{}}, 2: {Fields: []byte{}, Error: "no"}}[m.QoS]
		})
		sent := []topiclog.Message{
			{Topic: "a", Payload: []byte{0}}, {Topic: "a", Payload: []byte("x"), QoS: 1, Retain: true, Origin: "é", Expires: 7},
			{Topic: "a", Payload: []byte{}, QoS: 2, Properties: []byte{1, 1}},
		}
		r.must(r.try(sent))
		r.cut()
		i := 0
		for m, err := range r.Read(r.t.Context(), "a", 0) {
			r.must(err)
			got := topiclog.Message{
				ID: m.ID, Time: m.Time, Topic: m.Topic, Payload: m.Payload, QoS: m.QoS, Retain: m.Retain,
				Expires: m.Expires, Properties: m.Properties, Origin: m.Origin, Result: m.Result,
			}
			if !reflect.DeepEqual(got, sent[i]) {
				t.Errorf("got %+v, want %+v", got, sent[i])
			}
			i++
		}
		info, _ := r.Topic("a")
		r.equal([]any{i, info.Messages, info.Bytes, info.Retained}, []any{3, 3, 2, 2})
	})
}

func TestRetentionFreesATopicsSpaceAmongOthers(t *testing.T) {
	with(t, topiclog.Limits{MaxSize: 16 << 20}, func(r *rig) {
		r.must(r.try([]topiclog.Message{{Topic: "brief", Payload: []byte("state"), Retain: true}}))
		for i := range 40 {
			r.fill(100*i, 100, 1000, "brief")
			r.fill(i, 1, 10, "lasting")
		}
		time.Sleep(40 * time.Minute)
		r.fill(7, 2, 1, "brief")
		r.equal(r.count("brief"), 4003)
		time.Sleep(21 * time.Minute)
		for range 2 {
			r.equal(r.payloads("brief", 0), "[7 8]")
			r.equal([]any{r.count("brief"), len(r.payloads("lasting", 0)), r.Figures().Purged}, []any{2, 40, 4001})
			retained, err := r.Get(1)
			r.must(err)
			r.equal(string(retained.Payload), "state")
			if used := r.disk.Used(); used > 200<<10 {
				t.Fatalf("%d bytes are in use", used)
			}
			r.cut()
		}
	})
}

func TestARestoreShortensNoRetention(t *testing.T) {
	with(t, topiclog.Limits{MaxSize: 1 << 20, DropOldest: true}, func(r *rig) {
		under := func(rule topiclog.Retention, wait time.Duration, want uint64, spared string) {
			t.Helper()
			r.options.Retention = func(string) topiclog.Retention { return rule }
			r.cut()
			time.Sleep(wait)
			r.equal([]any{r.count("a"), r.Figures().Spared}, []any{want, spared})
		}
		r.fill(0, 850, 1000, "a") // which crowds the journal
		under(topiclog.Retention{}, time.Minute, 850, "[]")
		under(topiclog.Retention{Keep: time.Minute, Era: 1}, time.Hour, 850, "[a]")
		under(topiclog.Retention{Volatile: true, Era: 2}, time.Hour, 850, "[a]")
		under(topiclog.Retention{Keep: time.Hour, Era: 2}, time.Minute, 0, "[]")
		r.fill(0, 1, 1, "a")
		under(topiclog.Retention{Keep: time.Minute, Era: 3}, 59*time.Minute, 1, "[a]")
		under(topiclog.Retention{Keep: time.Minute, Era: 3}, 2*time.Minute, 0, "[]")
	})
}

func TestNothingIsPurgedThatAConsumerNeeds(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		r.fill(0, 1, 1, "brief/a")
		r.consume("+/a")
		r.fill(1, 3, 1, "brief/a", "brief/b", "ram/a")
		time.Sleep(2 * time.Hour)
		r.purge("brief/a")
		r.cut()
		r.equal([]any{r.payloads("brief/a", 0), r.payloads("brief/b", 0), r.payloads("ram/a", 0)}, "[[1 2 3] [] [1 2 3]]")

		c := r.Consumer("forward")
		batch, err := c.Next(r.t.Context())
		r.must(err)
		r.equal(len(batch), 6)
		r.must(r.try([]topiclog.Message{{Topic: "copy"}}, c.Through(batch[1].ID)))
		c.Rewind()
		again, _ := c.Next(r.t.Context())
		r.equal(again[0].ID, batch[2].ID)
		r.cut()
		time.Sleep(time.Minute)
		c = r.Consumer("forward")
		accepted, acked := c.Ledger()
		r.equal([]any{accepted, acked, r.count("copy"), r.payloads("brief/a", 0)}, "[6 2 1 [2 3]]")

		r.Assign(nil, "forward")
		time.Sleep(time.Minute)
		_, err = c.Next(r.t.Context())
		r.equal([]any{err, r.count("brief/a"), r.count("ram/a")}, []any{topiclog.ErrDrained, 0, 0})
	})
}

func TestAConsumerStartsWhereAnotherEnds(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		r.consume("a")
		r.fill(0, 2, 1, "a")
		roles := map[string]topiclog.Role{"forward": {Filter: "a", Label: "old", Title: "to b", Era: 7, Ended: true}, "heir": {Filter: "#"}}
		r.Assign(roles)
		r.fill(2, 3, 1, "a")
		r.cut()
		r.equal(r.Roles(), roles)
		for name, want := range map[string]int{"forward": 2, "heir": 3} {
			c := r.Consumer(name)
			batch, err := c.Next(r.t.Context())
			r.must(err)
			r.must(c.Ack(r.End()).Wait(r.t.Context()))
			accepted, acked := c.Ledger()
			r.equal([]any{len(batch), accepted, acked}, []int{want, want, want})
		}
		<-r.Consumer("forward").Drained()
	})
}

func TestWhatDamageTookDoesNotStayQueued(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		r.consume("a")
		for _, payload := range []string{"first", "the damaged one", "last"} {
			r.must(r.try([]topiclog.Message{{Topic: "a", Payload: []byte(payload)}}))
		}
		r.Assign(map[string]topiclog.Role{"forward": {Filter: "a", Ended: true}})
		r.stop()
		for name, data := range r.disk.Files() {
			if i := strings.Index(string(data), "the damaged one"); i >= 0 {
				r.must(r.disk.FlipBit(name, int64(8*i)))
			}
		}
		r.open()
		c, got := r.Consumer("forward"), ""
		batch, err := c.Next(r.t.Context())
		for ; err == nil; batch, err = c.Next(r.t.Context()) {
			for _, m := range batch {
				got += string(m.Payload) + " "
				c.Ack(m.ID)
			}
		}
		r.equal([]any{got, err}, []any{"first last ", topiclog.ErrDrained})
	})
}

func TestOnePurgeTakesAllOfAFiltersTopics(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		r.fill(0, 3, 1, "a/1", "b/1", "a/2")
		purged, err := r.Purge(r.t.Context(), "a/+")
		r.equal([]any{purged, err, len(r.Topics("")), r.count("b/1")}, "[6 <nil> 1 3]")
	})
}

func TestAPurgedTopicStartsAnew(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		r.must(r.try([]topiclog.Message{{Topic: "a", Payload: []byte("old"), Retain: true}, {Topic: "b"}}))
		r.purge("a")
		r.equal(len(r.Topics("")), 1)
		r.fill(5, 1, 1, "a")
		r.cut()
		old, err := r.Get(1)
		r.equal([]any{r.payloads("a", 0), r.count("a"), old == nil, err}, "[[5] 1 true <nil>]")
	})
}

func TestLastCountsBackInEachTopic(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		for i := range 5 {
			r.fill(i, 1, 1, "rare")
			r.fill(3000*i, 3000, 1, "busy")
		}
		r.cut()
		starts, err := r.Last(r.t.Context(), map[string]uint64{"rare": 3, "busy": 2, "none": 1})
		r.must(err)
		r.equal([]any{r.payloads("rare", starts["rare"]), r.payloads("busy", starts["busy"])}, "[[2 3 4] [14998 14999]]")
	})
}

func TestVolatileMessagesStayOffTheDiskAndWithinTheirMemory(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		calls := r.disk.Calls()
		for i := range 50 {
			r.fill(i, 1, 1_000_000, "ram")
		}
		first, _ := r.Get(1)
		last, _ := r.Get(50)
		r.equal([]any{r.disk.Calls() - calls, first == nil, last != nil}, "[0 true true]")
		r.fill(0, 2, 1, "disk", "ram")
		messages, _, _ := r.Fetch(51)
		r.equal(len(messages), 4)
		r.cut()
		messages, _, _ = r.Fetch(1)
		r.equal([]any{len(messages), messages[0].ID, r.End()}, "[2 51 55]")
	})
}

func TestAFullJournalRefusesOrDropsAsItIsTold(t *testing.T) {
	big := func() []topiclog.Message { return []topiclog.Message{{Topic: "brief", Payload: make([]byte, 10_000)}} }
	with(t, topiclog.Limits{MaxSize: 1 << 20}, func(r *rig) {
		var err error
		for i := 0; i < 200 && err == nil; i++ {
			err = r.try(big())
		}
		r.equal([]any{errors.Is(err, journal.ErrFull), r.Figures().Purged}, "[true 0]")
		time.Sleep(61 * time.Minute)
		r.must(r.try(big()))
	})
	with(t, topiclog.Limits{MaxSize: 1 << 20, DropOldest: true}, func(r *rig) {
		r.fill(0, 1, 1, "lasting")
		for range 500 {
			r.must(r.try(big()))
		}
		if kept := r.count("brief"); kept < 50 || kept > 105 || r.count("lasting") != 1 {
			t.Errorf("it keeps %d messages, and %d that it may never purge", kept, r.count("lasting"))
		}
	})
}

func TestManyTopicsShareASyncAndAFile(t *testing.T) {
	with(t, topiclog.Limits{MaxSize: 1 << 30, MaxTopics: 10_000}, func(r *rig) {
		var syncs atomic.Int64
		r.disk.Intercept(func(c crashfs.Call) crashfs.Fault {
			if c.Op == crashfs.OpSync {
				syncs.Add(1)
			}
			return crashfs.None
		})
		topics := make([]string, 10_000)
		for i := range topics {
			topics[i] = fmt.Sprint("plant/", i)
		}
		r.fill(0, 1, 1, topics...)
		r.equal([]any{syncs.Load(), len(r.disk.Files()), len(r.Topics("plant/+"))}, "[1 2 10000]")
		r.equal(errors.Is(r.try([]topiclog.Message{{Topic: "more"}}), topiclog.ErrTooManyTopics), true)
	})
}

func TestAVolatileTopicLeavesAFullJournalRoomToDrain(t *testing.T) {
	for _, m := range []topiclog.Message{{Topic: "ram/forwarded"}, {Topic: "ram/retained", Retain: true}} {
		with(t, topiclog.Limits{MaxSize: 1 << 20}, func(r *rig) {
			c, err := r.consume("ram/forwarded"), error(nil)
			r.fill(0, 1, 1, "ram/forwarded")
			m.Payload = make([]byte, 10_000)
			for i := 0; i < 200 && err == nil; i++ {
				err = r.try([]topiclog.Message{m})
			}
			r.equal(errors.Is(err, journal.ErrFull), true)
			batch, err := c.Next(r.t.Context())
			r.must(err)
			r.must(r.try([]topiclog.Message{{Topic: "copy"}}, c.Through(batch[0].ID)))
			r.fill(0, 1, 1, "ram/plain")
		})
	}
}

func TestAnExpiredRetainedMessageGivesUpItsTopic(t *testing.T) {
	with(t, roomy(), func(r *rig) {
		r.must(r.try([]topiclog.Message{
			{Topic: "brief/a", Payload: []byte("x"), Retain: true, Expires: time.Now().Add(90 * time.Minute).UnixNano()},
			{Topic: "brief/b", Payload: []byte("x"), Retain: true},
		}))
		time.Sleep(89 * time.Minute)
		r.cut()
		r.equal(len(r.Topics("")), 2)
		time.Sleep(2 * time.Minute)
		r.cut()
		left := r.Topics("")
		r.equal([]any{len(left), left[0].Name}, "[1 brief/b]")
	})
}

func TestWillsLeaveAFullJournalRoomToDrain(t *testing.T) {
	with(t, topiclog.Limits{MaxSize: 1 << 20}, func(r *rig) {
		c, err := r.consume("will"), error(nil)
		for i := 0; i < 200 && err == nil; i++ {
			err = r.PublishWill(r.t.Context(), topiclog.Message{Topic: "will", Payload: make([]byte, 10_000)})
			synctest.Wait()
		}
		r.equal([]any{errors.Is(err, journal.ErrFull), r.count("will") > 110}, "[true true]")
		batch, err := c.Next(r.t.Context())
		r.must(err)
		r.must(r.try([]topiclog.Message{{Topic: "copy"}}, c.Through(batch[0].ID)))
	})
}
