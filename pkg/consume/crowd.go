package consume

import "sync/atomic"

const (
	// fullCalls is how many calls of a crowd may have their full size at once.
	fullCalls = 4
	// smallCall is a number of points that costs little memory, and still spreads the cost of a call.
	smallCall = 4096
)

// Crowd makes calls smaller while many run at once, since a handler's memory grows with its call. No call
// waits for another, which may be stalled. Stores share one, whose zero value is ready.
type Crowd struct{ large atomic.Int64 }

// join gives the most points for a call that could have full of those waiting, and what to do once it has ended.
func (c *Crowd) join(waiting int64, full int) (share int, leave func()) {
	if c == nil || min(waiting, int64(full)) <= smallCall {
		return full, func() {}
	}
	if calls := int(c.large.Add(1)); calls > fullCalls {
		full = max(full/calls*fullCalls, smallCall)
	}
	return full, func() { c.large.Add(-1) }
}
