package status

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// NoLeader says why the master takes no calls, although one of its nodes does.
const NoLeader = "the master has no leader, which needs more than half of its nodes to reach each other: " +
	"`ctl cluster` shows them. If most are lost for good, see `core recover`"

func (s *Survey) describeComponent(c *model.Object, status *api.ObjectStatus) {
	for _, node := range s.tree.NodesOf(c) {
		if node.Joined() {
			s.describeNode(node, status)
		}
	}
	if status.Journal = s.journal(c); c.ID == model.MasterID && len(status.Nodes) == 2 {
		warn(status, "it has 2 nodes and needs both: with 3, one may fail")
	}
	if set := s.tree.Archive(c.Path); set != kind.NoArchive && len(s.tree.Stores(c.Path)) == 0 {
		warn(status, "its data store set %q has no store left, so only current values are kept", set)
	}
	for _, store := range s.storesOf(c) {
		if f := s.flow(c, store); f != nil {
			status.Flows = append(status.Flows, f)
		}
	}
	sumFlows(status)
}

func (s *Survey) describeNode(node *model.Object, status *api.ObjectStatus) {
	figures, which := s.figures[node.ID], ""
	if label := s.tree.Label(node); label != node.Path {
		which = label + ": "
	}
	role := map[kind.Name]string{kind.CoreKind: "master", kind.LocalCoreKind: "local_core", kind.ConnectorKind: "connector"}[node.Kind]
	replica := s.replica()
	own := figures.GetSoftware()
	status.Nodes = append(status.Nodes, &api.NodeStatus{
		Version: own.GetVersion(), OldestProtocol: own.GetOldestProtocol(), NewestProtocol: own.GetNewestProtocol(),
		Address: node.Node.Address, Role: role, Reachable: s.answered[node.ID], Number: uint32(node.Member),
		Leader: s.answered[model.MasterID] && replica.GetLeader() == node.ID, Voter: slices.Contains(replica.GetVoters(), node.ID),
		Journal: s.nodeJournal(node), Term: figures.GetReplica().GetTerm(), AppliedIndex: figures.GetReplica().GetAppliedIndex(),
	})
	if figures.GetFailure() != "" {
		status.State, status.LastError = actor.Bad, which+figures.Failure
	}
	if node.Member > 0 && !s.answered[node.ID] && replica != nil {
		warn(status, "%sit cannot be reached at %s", which, node.Node.Address)
	}
	for _, warning := range s.warnings[node.ID] {
		warn(status, "%s%s", which, warning)
	}
	for _, id := range s.storesOf(s.tree.ByID(node.ComponentID())) {
		store := s.tree.ByID(id)
		if f, vanished := s.figuresOf(node, id); vanished && store != nil {
			warn(status, "%s%s", which, wentBack(store.Path, f.Ledger.Accepted, f.Ledger.Dropped))
		}
	}
}

// replica gives the leader's view of the master's nodes or, without one, that of any in reach.
func (s *Survey) replica() *nodev1.Replica {
	for _, node := range append([]*model.Object{s.tree.ByID(model.MasterID)}, s.tree.Members()...) {
		if s.answered[node.ID] {
			return s.figures[node.ID].Replica
		}
	}
	return nil
}

// nodeJournal has no forecast for a node out of reach, and nothing for one that was replaced.
func (s *Survey) nodeJournal(node *model.Object) *api.JournalStatus {
	journal := s.figures[node.ID].GetJournal()
	if journal == nil || !node.Joined() {
		return nil
	} else if !s.answered[node.ID] {
		journal = proto.CloneOf(journal)
		journal.TimeUntilFull, journal.TimeUntilDrained = nil, nil
	}
	return journal
}

// journal gives the figures of a component's journal; of the master's, the fullest.
func (s *Survey) journal(c *model.Object) (fullest *api.JournalStatus) {
	for _, node := range s.tree.NodesOf(c) {
		if journal := s.nodeJournal(node); journal.GetBytes() >= fullest.GetBytes() {
			fullest = cmp.Or(journal, fullest)
		}
	}
	return fullest
}
