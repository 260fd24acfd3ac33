// Package site runs the real core, connector and ctl programs as separate
// processes on loopback, for tests and benchmarks. On Linux they die with the
// process that started them.
package site

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"penstock/pkg/client"
)

// MasterPath is the master's place in the model.
const MasterPath = "/System/Core"

// patience bounds every wait. It is long because slow machines are shared.
const patience = 2 * time.Minute

// Site is one system. Ctl, Apply and Status are safe for concurrent use.
type Site struct {
	Master *Node
	// ContextFile is the administrator's context for ctl.
	ContextFile string

	bin, dir string
	admin    client.Context
	nodes    []*Node
}

// Start founds a system in dir with the programs in bin, and starts its master
// with further flags of `core run`. The caller must Close it.
func Start(bin, dir string, flags ...string) (*Site, error) {
	bin, binErr := filepath.Abs(bin)
	dir, dirErr := filepath.Abs(dir)
	if err := errors.Join(binErr, dirErr); err != nil {
		return nil, err
	}
	s := &Site{bin: bin, dir: dir}
	if err := s.found(flags); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Site) found(flags []string) (err error) {
	if s.Master, err = s.add("core", MasterPath, flags); err != nil {
		return err
	}
	if _, err := Output(Command(s.bin, "core", "init", "--data", s.Master.Data, "--address", s.Master.Address)); err != nil {
		return err
	}
	s.ContextFile = filepath.Join(s.Master.Data, "admin.json")
	if s.admin, err = client.LoadContext(s.ContextFile); err != nil {
		return err
	}
	return s.Master.Start()
}

// JoinCore starts the local core at a path of the model, with further flags of
// `core run`. Unless they hold --join, it asks for a new token.
func (s *Site) JoinCore(component string, flags ...string) (*Node, error) {
	return s.join("core", component, flags)
}

// JoinConnector is JoinCore for a connector.
func (s *Site) JoinConnector(component string, flags ...string) (*Node, error) {
	return s.join("connector", component, flags)
}

func (s *Site) join(program, component string, flags []string) (*Node, error) {
	if !slices.Contains(flags, "--join") {
		token, err := s.Token(component)
		if err != nil {
			return nil, err
		}
		flags = append([]string{"--join", token}, flags...)
	}
	n, err := s.add(program, component, flags)
	if err != nil {
		return nil, err
	}
	return n, n.Start()
}

// Clone copies the folder of a stopped node for a second one, which has its own port and is not started.
func (s *Site) Clone(original *Node) (*Node, error) {
	n, err := s.add(original.program, original.Path, slices.Clone(original.Flags))
	if err != nil {
		return nil, err
	}
	return n, os.CopyFS(n.Data, os.DirFS(original.Data))
}

func (s *Site) add(program, component string, flags []string) (*Node, error) {
	address, claim, err := ReserveAddress()
	if err != nil {
		return nil, err
	}
	data := filepath.Join(s.dir, fmt.Sprintf("%d-%s", len(s.nodes), path.Base(component)))
	n := &Node{
		Path: component, Address: address, Data: data, LogFile: data + ".log", Flags: flags,
		site: s, program: program, claim: claim,
	}
	s.nodes = append(s.nodes, n)
	return n, nil
}

// Nodes gives the master and then the others, in the order of joining.
func (s *Site) Nodes() []*Node { return slices.Clone(s.nodes) }

// Close kills every node and frees its port. The folders and logs stay.
func (s *Site) Close() {
	for _, n := range slices.Backward(s.nodes) {
		n.Kill()
		n.claim.Close()
	}
}
