package link

import (
	"sync"
	"time"
)

const (
	leastWindow, mostWindow = 4 * leastPiece, 8 << 20
	// slack is how long a frame may wait in buffers, besides half a round trip.
	slack = 100 * time.Millisecond
)

// flight limits the bytes that are on their way over a link or a tunnel, to what keeps it busy. A few frames
// in each window are marked, and the time until their echo tells how much is merely waiting.
type flight struct {
	mu                   sync.Mutex
	window               int
	sent, marked, echoed int64 // bytes up to the latest such frame
	marks                []mark
	quickest             time.Duration // round trip
}

func newFlight() *flight { return &flight{window: 2 * leastWindow} }

type mark struct {
	time time.Time
	// end is the bytes sent with the frame, and ahead how many of them had no echo yet.
	end   int64
	ahead int
}

// room is the size of the bulk frame that may go now, or 0.
func (f *flight) room() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sent-f.echoed >= int64(f.window) && len(f.marks) > 0 {
		return 0
	}
	return f.window / 4
}

// depart counts a frame, and says whether to mark it.
func (f *flight) depart(size int, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sent += int64(size); f.sent-f.marked < int64(f.window/4) {
		return false
	}
	f.marked, f.marks = f.sent, append(f.marks, mark{now, f.sent, int(f.sent - f.echoed)})
	return true
}

// echo sets the window to what the link carries in the time allowed.
func (f *flight) echo(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.marks) == 0 {
		return
	}
	var m mark
	m, f.marks = shift(f.marks)
	f.echoed = m.end
	trip := max(now.Sub(m.time), time.Microsecond)
	// With next to nothing ahead of the frame, a long trip means that the way has become longer.
	if f.quickest == 0 || trip < f.quickest || f.window == leastWindow && m.ahead <= leastWindow*3/2 {
		f.quickest = trip
	}
	allowed := f.quickest*3/2 + slack
	fitting := int(float64(m.ahead) * min(4, allowed.Seconds()/trip.Seconds()))
	switch {
	case trip > allowed:
		f.window = max(leastWindow, min(f.window, fitting))
	case m.ahead > f.window/2: // an idle link says nothing of what it could carry
		f.window = min(mostWindow, max(f.window, fitting))
	}
}
