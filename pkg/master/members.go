package master

import (
	"context"
	"fmt"
	"slices"
	"time"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// admitDelay spaces the looks at a new node that is catching up.
const admitDelay = 200 * time.Millisecond

// KeepMembers has raft follow the model's list of nodes, until ctx ends.
func (m *Master) KeepMembers(ctx context.Context) error {
	for {
		changed, tree := m.Cluster.Changed(), m.Cluster.Tree()
		settled, err := m.Cluster.Reconcile(func(member uint64) bool {
			return m.Surveyor.Replica(ctx, member).GetVersion() >= tree.Version() && m.Attachments.CaughtUp(ctx, member) && m.Copies.CaughtUp(ctx, member)
		})
		if err != nil && ctx.Err() == nil {
			m.Log.Warn("cannot change the master's nodes yet", "error", err)
		}
		var again <-chan time.Time
		if !settled {
			again = time.After(admitDelay)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-again:
		}
	}
}

// member finds a node by its number or address, for a caller who may change the master.
func (m *Master) member(ctx context.Context, tree *model.Tree, name string) (*model.Object, error) {
	if _, err := access.Check(ctx, tree, access.Edit, model.SystemPath); err != nil {
		return nil, err
	}
	for _, member := range slices.Backward(tree.Members()) {
		if name == fmt.Sprint(member.Member) || name == member.Node.Address {
			return member, nil
		}
	}
	return nil, model.Refuse(model.ErrNotFound, "the master has no node with the number or address %.80q: `ctl cluster` lists them", name)
}

// Successors gives the other voters that are in reach.
func (m *Master) Successors(ctx context.Context) []uint64 {
	leader, _ := m.Cluster.Leader()
	return slices.DeleteFunc(m.Cluster.Voters(), func(voter uint64) bool { return voter == leader || m.Surveyor.Replica(ctx, voter) == nil })
}

// HandOver implements ClusterService.
func (m *Master) HandOver(ctx context.Context, req *api.HandOverRequest) (*api.HandOverResponse, error) {
	tree := m.Cluster.Tree()
	if _, err := access.Check(ctx, tree, access.Edit, model.SystemPath); err != nil {
		return nil, err
	}
	successors, name := m.Successors(ctx), req.Node
	if name == "" && len(successors) == 0 {
		return nil, model.Invalid("no other node of the master is in reach and has caught up")
	} else if name == "" {
		name = fmt.Sprint(tree.ByID(successors[0]).Member)
	}
	member, err := m.member(ctx, tree, name)
	if err != nil {
		return nil, err
	}
	if leader, _ := m.Cluster.Leader(); member.ID != leader {
		if !slices.Contains(successors, member.ID) {
			return nil, model.Invalid("%s is out of reach, or has not caught up", tree.Label(member))
		}
		m.HandOverTo(member.ID)
	}
	return &api.HandOverResponse{Number: uint32(member.Member)}, nil
}

// RemoveNode implements ClusterService.
func (m *Master) RemoveNode(ctx context.Context, req *api.RemoveNodeRequest) (*api.RemoveNodeResponse, error) {
	tree := m.Cluster.Tree()
	member, err := m.member(ctx, tree, req.Node)
	if err != nil {
		return nil, err
	}
	others := func(voters []uint64) int {
		return len(slices.DeleteFunc(voters, func(voter uint64) bool { return voter == member.ID }))
	}
	survey, name := m.Surveyor.Survey(ctx, tree), tree.Label(member)
	leader, _ := m.Cluster.Leader()
	switch cause := survey.Holding(member); {
	case len(tree.Members()) == 1:
		return nil, model.Invalid("the master's last node cannot be removed")
	case member.ID == leader:
		return nil, model.Invalid("%s is the leader: first make another lead, with `ctl cluster handover`", name)
	case 2*(1+others(m.Successors(ctx))) <= others(m.Cluster.Voters()):
		return nil, model.Invalid("without %s, too few of the other nodes would be in reach for a quorum: bring those back or remove them first", name)
	case cause != "" && !req.Force:
		return nil, model.Invalid("%s. Try again once it has drained; with --force it goes now, and what it holds counts as dropped", cause)
	}
	if err := m.Attachments.Gather(ctx); err != nil && !req.Force {
		return nil, model.Invalid("%w. %s may have the only copy; with --force it goes all the same", err, name)
	}
	if !req.Force && !m.Copies.Spare(ctx, member.ID) {
		return nil, model.Invalid("too few of the other nodes have caught up with an archive, as its `ctl status` shows; with --force %s goes all the same", name)
	}
	vanished, notes := survey.WriteOff(member)
	if survey.Holding(member) == "" {
		notes = nil
	}
	if _, err := m.propose(ctx, &nodev1.Command{Body: &nodev1.Command_RemoveMember{RemoveMember: &nodev1.RemoveMember{Id: member.ID, Vanished: vanished}}}); err != nil {
		return nil, err
	}
	m.Log.Warn("removed a node of the master", "node", name, "backlog", notes)
	_, err = m.Cluster.Reconcile(func(uint64) bool { return false })
	m.Surveyor.AwaitModel(ctx, m.Cluster.Tree())
	return &api.RemoveNodeResponse{Notes: append(notes, "stop that node and wipe its data folder, which holds the system's keys")}, err
}
