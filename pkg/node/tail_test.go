package node_test

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"penstock/pkg/cli"
	"penstock/pkg/node"
	"penstock/pkg/program"
)

// screen holds the output of a command that still runs.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) shows(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.text.String(), text)
}

func TestATailGoesOnThroughAnotherNodeOfTheMaster(t *testing.T) {
	s := newSite(t, count)
	s.addMembers(second, third)
	s.awaitState(line, "good")

	var out screen
	cmd := cli.NewCommand()
	cmd.SetArgs([]string{"--context", filepath.Join(s.nodes[master].Data, node.AdminFile), "tail", line, "--retry-for", "1m"})
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	ctx, cancel := context.WithCancel(t.Context())
	var tailing sync.WaitGroup
	defer tailing.Wait()
	defer cancel()
	tailing.Go(func() { program.Execute(ctx, cmd) })
	await(s, "the tail's being in place", true, func() bool { return out.shows("following " + line) })

	s.stop(master)
	await(s, "the tail's being back", true, func() bool { return out.shows("following " + line + " again") })
	await(s, "a later point's showing", true, func() bool { s.push(line, 1, 1); return out.shows(line + "/flow") })
	expect(s, "the gap's being reported", out.shows("points are left out"), true)
}
