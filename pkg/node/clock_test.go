package node_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/witness"
	"penstock/pkg/client"
	api "penstock/proto/penstock/v1"
)

func TestStepsOfTheClockChangeNoOrderAndExpireNothing(t *testing.T) {
	s, late := newWatched(t), master+"/Late"
	s.addWatched(late, "enabled=false")
	s.address(buffer, late)
	var offset atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(offset.Load())).Round(0) }
	for _, path := range []string{master, plant, line} {
		s.stop(path)
		s.nodes[path].Now = now
		s.start(path)
	}
	s.awaitState(line, "good")

	for i, step := range []time.Duration{0, -time.Hour, 365 * 24 * time.Hour} {
		offset.Add(int64(step))
		stamped := client.Point{Item: "stamped", Value: float64(i), Time: now()}
		s.send(stamped)
		expect(s.site, "the current value", s.value(line+"/stamped"), fmt.Sprint(i))
		s.send(witness.Readings(200*i, 200*i+100)...)
		s.stop(line)
		s.start(line)
		s.send(witness.Readings(200*i+100, 200*i+200)...)
		s.Verify(buffer, history.Allow{})
	}
	s.ctl("enable", late)
	s.verify(history.Allow{})
}

func TestAPointWithNoTimeGetsTheNodesClock(t *testing.T) {
	s, now := newSite(t, logEach), time.Now().AddDate(1, 0, 0)
	s.stop(line)
	s.nodes[line].Now = func() time.Time { return now }
	s.start(line)
	c := s.client(line)
	_, err := api.NewPointServiceClient(c.Conn()).Push(t.Context(), &api.PushRequest{Points: []*api.Point{{Item: "flow"}}})
	s.check(err)
	got, err := c.Read(t.Context(), line+"/flow")
	s.check(err)
	expect(s, "the time", got.Time.UnixNano(), now.UnixNano())
}
