package program

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// body is a program, which stops cleanly when ctx ends and gives its exit status.
type body func(ctx context.Context) int

// interruptible lets main finish cleanly at the first signal. A second one kills it.
func interruptible(main body) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return main(ctx)
}
