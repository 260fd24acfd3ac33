package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"sync"
	"time"

	"penstock/pkg/api"
	"penstock/pkg/client"
	"penstock/pkg/link"
	"penstock/pkg/model"
	"penstock/pkg/status"
	"penstock/pkg/wake"
	nodev1 "penstock/proto/penstock/node/v1"
)

// ErrRemoved ends a node that is no longer one of the master's.
var ErrRemoved = errors.New("this node was removed from the master: wipe its data folder, which holds the system's keys. " +
	"If it was removed by force, `ctl journal dump` first recovers its points")

// member is a node of the master, as the others see it.
type member struct{ *Node }

// Office implements api.Member.
func (m member) Office() (*link.Router, context.Context) {
	m.applying.Lock()
	defer m.applying.Unlock()
	if m.office == nil {
		return nil, nil
	}
	return m.office.links, m.office.term
}

// Accept implements api.Member.
func (m member) Accept(conn net.Conn) { m.cluster.Accept(conn) }

func (n *Node) dialRaft(ctx context.Context, id uint64) (net.Conn, error) {
	other := n.newestTree().ByID(id)
	if other == nil || other.Node.Address == "" {
		return nil, fmt.Errorf("the address of member %d is not known yet", id)
	}
	config := n.keyring.ClientTLS(id)
	config.NextProtos = []string{api.RaftProtocol}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", other.Node.Address)
}

// newestTree is raft's, unless the node has yet to catch up with the one that it joined with.
func (n *Node) newestTree() *model.Tree {
	if tree := n.cluster.Tree(); tree.Version() >= n.model.Tree().Version() {
		return tree
	}
	return n.model.Tree()
}

func (n *Node) replica() *nodev1.Replica {
	leader, _ := n.cluster.Leader()
	term, applied := n.cluster.Progress()
	return &nodev1.Replica{Version: n.cluster.Tree().Version(), Leader: leader, Voters: n.cluster.Voters(), Term: term, AppliedIndex: applied}
}

// awaitRemoval ends a node that hears of its removal. It could deliver no point that it accepted, and clients would stay with it.
func (n *Node) awaitRemoval(ctx context.Context) error {
	for tree, err := n.model.Tree(), error(nil); err == nil; tree, err = n.model.Await(ctx, tree.Version()+1) {
		for waiting := tree.ByID(n.id).Left(); waiting; waiting = wake.After(ctx, 200*time.Millisecond) {
			if !slices.Contains(n.cluster.Voters(), n.id) { // until then the leader may need its vote, to let it go
				return ErrRemoved
			}
		}
	}
	return nil
}

// keepAdminFile lists the master's nodes in the administrator's context, so that it serves while this one is down.
func (n *Node) keepAdminFile(ctx context.Context) {
	var listed []string
	for tree, err := n.model.Tree(), error(nil); err == nil; tree, err = n.model.Await(ctx, tree.Version()+1) {
		if addresses := tree.Addresses(tree.ByID(model.MasterID)); !slices.Equal(addresses, listed) {
			listed = addresses
			if err := client.RememberNodes(n.folder.Path(AdminFile), addresses); err != nil && !errors.Is(err, fs.ErrNotExist) {
				n.Log.Warn("cannot list the master's nodes in "+AdminFile, "error", err)
			}
		}
	}
}

// linkToLeader keeps the link to another node's office.
func (n *Node) linkToLeader(ctx context.Context) error {
	var keeping sync.WaitGroup
	defer keeping.Wait()
	keeping.Go(func() { n.keepAdminFile(ctx) })
	n.calls.Expect(link.Expected{Component: model.MasterID, Patience: electionPatience, Grace: n.electionTime, Absence: status.NoLeader})
	for ctx.Err() == nil {
		leader, changed := n.cluster.Leader()
		term, end := context.WithCancel(ctx)
		go func() {
			defer end()
			for now := leader; now == leader && term.Err() == nil; now, changed = n.cluster.Leader() {
				select {
				case <-changed:
				case <-term.Done():
				}
			}
		}()
		if turn := 0; leader != n.id {
			// A node whose address changed hears from no leader, and must find one to tell.
			n.persist(term, "no link to the master's leader; points wait in the journal", func() error {
				candidates := slices.DeleteFunc(n.newestTree().Members(), func(m *model.Object) bool { return m.ID == n.id || leader != 0 && m.ID != leader })
				if turn++; len(candidates) == 0 && leader == 0 {
					return nil
				} else if len(candidates) == 0 {
					return fmt.Errorf("the address of member %d is not known yet", leader)
				}
				next := candidates[turn%len(candidates)]
				return n.linkTo(term, next, next.Node.Address, false)
			})
		}
		<-term.Done()
	}
	return nil
}
