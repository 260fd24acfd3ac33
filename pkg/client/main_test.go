package client_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"penstock/integration/site"
	"penstock/pkg/node"
	"penstock/pkg/node/founding"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(withNode{m}) }

// withNode runs the tests beside a real node, for the examples and benchmarks.
type withNode struct{ *testing.M }

func (m withNode) Run() int {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "penstock-client")
	check(err)
	address, claim, err := site.ReserveAddress()
	check(err)
	data := filepath.Join(dir, "data")
	check(errors.Join(founding.New(data, address), os.Setenv("PENSTOCK_CONTEXT", filepath.Join(data, node.AdminFile))))
	ctx, stop := context.WithCancel(context.Background())
	n, err := node.New(ctx, node.Options{Data: data, Listen: address, HTTP: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler)})
	check(err)
	check(os.Setenv("PENSTOCK_HTTP", n.HTTPAddress()))
	stopped := make(chan error)
	go func() { stopped <- n.Run(ctx) }()
	status := m.M.Run()
	stop()
	check(errors.Join(<-stopped, claim.Close(), os.RemoveAll(dir)))
	return status
}
