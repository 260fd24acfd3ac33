// Command ctl edits Penstock's model, pushes and reads points, and shows status.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"penstock/pkg/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal lets a command report how far it got; a second one kills it.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Execute(ctx, cli.NewCommand()))
}
