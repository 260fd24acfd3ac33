package site

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
)

// Ctl runs ctl as the administrator, and gives its standard output. It talks to
// the master unless the arguments hold --server.
func (s *Site) Ctl(args ...string) (string, error) { return Output(s.ctl(args...)) }

func (s *Site) ctl(args ...string) *exec.Cmd {
	return Command(s.bin, "ctl", append([]string{"--context", s.ContextFile}, args...)...)
}

// Apply applies the text of a model file. A script_file in it needs an absolute path.
func (s *Site) Apply(model string) error {
	cmd := s.ctl("apply", "-f", "-")
	cmd.Stdin = strings.NewReader(model)
	_, err := Output(cmd)
	return err
}

// Token makes a join token for a component.
func (s *Site) Token(component string) (string, error) {
	out, err := s.Ctl("token", component)
	return strings.TrimSpace(out), err
}

// Status asks the master about a store, a source or a component.
func (s *Site) Status(path string) (Status, error) { return s.Master.Status(path) }

// Ctl is [Site.Ctl] with this node as the server.
func (n *Node) Ctl(args ...string) (string, error) {
	return n.site.Ctl(append([]string{"--server", n.Address}, args...)...)
}

// Status is [Site.Status] with this node as the server.
func (n *Node) Status(path string) (status Status, err error) {
	out, err := n.Ctl("status", path, "-o", "json")
	if err != nil {
		return status, err
	}
	if err := json.Unmarshal([]byte(out), &status); err != nil {
		return status, fmt.Errorf("the status of %s: %w", path, err)
	}
	return status, nil
}
