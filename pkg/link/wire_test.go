package link_test

import (
	"context"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/link"
	pb "penstock/proto/penstock/node/v1"
)

// cable is one direction of a network with endless buffers.
type cable struct {
	ctx    context.Context
	speed  float64 // bytes a second
	delay  time.Duration
	busy   time.Time
	frames chan travelling
}

type travelling struct {
	bytes []byte
	due   time.Time
}

type plug struct{ out, in *cable }

func (p plug) Send(frame *pb.Frame) error {
	c := p.out
	bytes, err := proto.Marshal(frame)
	c.busy = time.Now().Add(max(0, time.Until(c.busy)) + time.Duration(float64(len(bytes)+36)/c.speed*1e9))
	c.frames <- travelling{bytes, c.busy.Add(c.delay)}
	return err
}

func (p plug) Recv() (*pb.Frame, error) {
	select {
	case t := <-p.in.frames:
		select {
		case <-time.After(time.Until(t.due)):
			frame := &pb.Frame{}
			return frame, proto.Unmarshal(t.bytes, frame)
		case <-p.in.ctx.Done():
		}
	case <-p.in.ctx.Done():
	}
	return nil, io.EOF
}

// station counts the data frames that it gets, by store.
type station struct {
	*link.Router
	mu  sync.Mutex
	got map[uint64]int
}

func (s *station) Reset(uint64) {}

func (s *station) Receive(_ uint64, frame *pb.Flow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.got[frame.Store]++
}

// await gives how long it takes until so many frames have come.
func (s *station) await(store uint64, frames int) time.Duration {
	for start := time.Now(); ; <-time.After(5 * time.Millisecond) {
		s.mu.Lock()
		got := s.got[store]
		s.mu.Unlock()
		if got >= frames || time.Since(start) > 10*time.Minute {
			return time.Since(start)
		}
	}
}

func (s *station) send(to, store uint64, frames, size int, backlog bool) {
	for range frames {
		s.SendFlow(to, &pb.Flow{Store: store, Body: &pb.Flow_Data{Data: &pb.Data{Backlog: backlog, Blocks: []*pb.Block{{Points: make([]byte, size)}}}}})
	}
}

func newStation(t *testing.T, id uint64) *station {
	s := &station{Router: link.NewRouter(id), got: map[uint64]int{}}
	s.Handle(s)
	go func() { _ = s.Run(t.Context()) }()
	return s
}

// A store's id is its priority.
const low, high = 1, 2

func capped(bytes int64) link.Policy {
	return link.Policy{Cap: bytes, Priority: func(store uint64) int { return int(store) }}
}

func wire(ctx context.Context, child, parent *station, id uint64, speed float64, delay time.Duration, policy link.Policy) (setPolicy func(link.Policy)) {
	up, down := &cable{ctx: ctx, speed: speed, delay: delay}, &cable{ctx: ctx, speed: speed, delay: delay}
	up.frames, down.frames = make(chan travelling, 1<<14), make(chan travelling, 1<<14)
	upward, downward := link.NewWire(plug{up, down}, policy), link.NewWire(plug{down, up}, policy)
	go func() { _ = child.ServeParent(ctx, upward) }()
	go func() { _ = parent.Serve(ctx, id, downward) }()
	<-time.After(5 * time.Second)
	return func(p link.Policy) { upward.SetPolicy(p); downward.SetPolicy(p) }
}

func TestAnUrgentPointAndACallPassABacklogAtARelay(t *testing.T) {
	for _, c := range []struct {
		speed, limit float64
		delay, wait  time.Duration
	}{
		{1e9, 10e3, time.Millisecond, 300 * time.Millisecond},
		{10e3, 0, time.Millisecond, time.Second},
		{10e3, 0, 300 * time.Millisecond, 1500 * time.Millisecond},
		{1e6, 0, 20 * time.Millisecond, 300 * time.Millisecond},
		{20e6, 0, 50 * time.Millisecond, 400 * time.Millisecond},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				top, relay, source := newStation(t, master), newStation(t, plant), newStation(t, line)
				wire(t.Context(), source, relay, line, 1e9, time.Millisecond, capped(0))
				wire(t.Context(), relay, top, plant, c.speed, c.delay, capped(int64(c.limit)))
				go func() {
					if conn, err := top.Listener().Accept(); err == nil {
						_, _ = io.Copy(conn, conn)
					}
				}()
				speed, start := c.speed, time.Now()
				if c.limit > 0 {
					speed = c.limit
				}
				frames := max(4, int(speed*6/128e3))
				source.send(master, low, frames, 128e3, false)
				top.await(low, frames/2)

				source.send(master, high, 1, 100, false)
				waited := top.await(high, 1)
				conn, err := source.Dial(master)
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				called := time.Now()
				_, _ = conn.Write([]byte("?"))
				_, _ = conn.Read(make([]byte, 1))
				call := time.Since(called)
				top.await(low, frames)
				used := float64(frames) * 128e3 / time.Since(start).Seconds() / speed
				if t.Logf("the point took %v and the call %v, and %.0f%% of the link was used", waited, call, 100*used); waited > c.wait || call > 2*c.wait || used < 0.8 || used > 1 {
					t.Fail()
				}
			})
		})
	}
}

func TestANewPolicyHoldsForWhatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, source := newStation(t, master), newStation(t, line)
		setPolicy := wire(t.Context(), source, top, line, 1e9, time.Millisecond, capped(1000))
		source.send(master, high, 100, 100e3, false)
		source.send(master, low, 1, 10, false)
		<-time.After(10 * time.Second)
		setPolicy(link.Policy{Cap: 1000, Priority: func(store uint64) int { return -int(store) }})
		if took := top.await(low, 1); took == 0 || took > time.Second {
			t.Errorf("the promoted store waited %v", took)
		}
		setPolicy(capped(0))
		if took := top.await(high, 100); took > time.Second {
			t.Errorf("without the cap it took %v", took)
		}
	})
}

func TestLiveFramesPassTheirOwnBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, source := newStation(t, master), newStation(t, line)
		wire(t.Context(), source, top, line, 1e9, time.Millisecond, capped(10e3))
		source.send(master, low, 2, 128e3, true)
		<-time.After(time.Second)
		source.send(master, low, 1, 100, false)
		if live, all := top.await(low, 1), top.await(low, 3); live > 300*time.Millisecond || all > time.Minute {
			t.Errorf("the live frame took %v, and the rest %v", live, all)
		}
	})
}

func TestAFrameThatIsBegunIsGivenUpWithItsRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, relay, source := newStation(t, master), newStation(t, plant), newStation(t, line)
		wire(t.Context(), relay, top, plant, 1e9, time.Millisecond, capped(10e3))
		first, cut := context.WithCancel(t.Context())
		wire(first, source, relay, line, 1e9, time.Millisecond, capped(0))
		source.send(master, low, 1, 128e3, false)
		<-time.After(time.Second)
		cut()
		wire(t.Context(), source, relay, line, 1e9, time.Millisecond, capped(0))
		source.send(master, high, 1, 20e3, false)
		if took, old := top.await(high, 1), top.await(low, 1); took > 3*time.Second || old < 10*time.Minute {
			t.Errorf("the new frame took %v, and the old one %v", took, old)
		}
	})
}

func TestATunnelQueuesLittleAheadOfItsNextByte(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, relay, source := newStation(t, master), newStation(t, plant), newStation(t, line)
		wire(t.Context(), source, relay, line, 1e9, time.Millisecond, capped(0))
		wire(t.Context(), relay, top, plant, 1e9, time.Millisecond, capped(10e3))
		conn, err := source.Dial(master)
		if err != nil {
			t.Fatal(err)
		}
		written, start := make(chan time.Time, 1), time.Now()
		go func() {
			_, _ = conn.Write(make([]byte, 300e3))
			written <- time.Now()
			_ = conn.Close()
		}()
		far, _ := top.Listener().Accept()
		size, _ := io.Copy(io.Discard, far)
		if lag := time.Since(<-written); size != 300e3 || lag > time.Second || time.Since(start) > 40*time.Second {
			t.Errorf("%d bytes came in %v, the last %v after it was written", size, time.Since(start), lag)
		}
	})
}

func TestProtocolsAgreeOrNameTheOlderNode(t *testing.T) {
	ours := link.Protocols{Oldest: 2, Newest: 4}
	for theirs, want := range map[link.Protocols]string{
		{Oldest: 1, Newest: 2}: "2 <nil>",
		{Oldest: 3, Newest: 9}: "4 <nil>",
		{Oldest: 3, Newest: 3}: "3 <nil>",
		{Oldest: 1, Newest: 1}: "0 Line speaks protocol 1 and Plant speaks 2 to 4: upgrade Line",
		{Oldest: 5, Newest: 6}: "0 Line speaks protocol 5 to 6 and Plant speaks 2 to 4: upgrade Plant",
	} {
		if got := fmt.Sprint(ours.Agree(theirs.Header(), "Plant", "Line")); got != want {
			t.Errorf("with %v: %s", theirs, got)
		}
	}
	if _, err := ours.Agree(nil, "Plant", "Line"); err == nil {
		t.Error("agreed with a node that states nothing")
	}
}
