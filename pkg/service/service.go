// Package service ties a program's life to the operating system: to signals, or to the Windows service manager.
package service

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// Main is a program, which stops cleanly when ctx ends and gives its exit status.
type Main func(ctx context.Context) int

// interruptible lets main finish cleanly at the first signal. A second one kills it.
func interruptible(main Main) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return main(ctx)
}
