// Package wake is how goroutines rouse each other and pause.
package wake

import (
	"context"
	"time"
)

// Signal rouses the receiver of a channel with room for one, and never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// After lets a time pass, and reports whether ctx outlasted it.
func After(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
