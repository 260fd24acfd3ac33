package node

import (
	"context"
	"path/filepath"
	"strconv"

	"google.golang.org/grpc"

	"penstock/pkg/actor"
	"penstock/pkg/api"
	"penstock/pkg/archive"
	"penstock/pkg/broker"
	"penstock/pkg/buffer"
	"penstock/pkg/consume"
	"penstock/pkg/datafolder"
	"penstock/pkg/flow"
	"penstock/pkg/input"
	kafkainput "penstock/pkg/input/kafka"
	"penstock/pkg/input/mqtt"
	"penstock/pkg/input/opcua"
	"penstock/pkg/input/simulator"
	"penstock/pkg/journal"
	"penstock/pkg/kind"
	"penstock/pkg/link"
	"penstock/pkg/model"
	"penstock/pkg/publisher"
	"penstock/pkg/status"
	"penstock/pkg/store"
	"penstock/pkg/topic"
)

// stage is an address in the tree of links, with the stores and sources that run there and the server that answers there.
// Each node has one. The master's leader has a second for its term, the office, whose address is the master's own.
type stage struct {
	id       uint64
	links    *link.Router
	receiver *flow.Receiver
	troupe   *actor.Troupe
	topics   *topic.Stage
	local    *status.Local
	node     *Node
	server   *grpc.Server

	savedReceipts []byte
	scripts       consume.Crowd
}

// newStage makes all but the server. The end of term stops the actors with no grace.
func (n *Node) newStage(term context.Context, id uint64) (*stage, error) {
	receipts, err := loadReceipts(n.state, id)
	if err != nil {
		return nil, n.damagedState(err)
	}
	s := &stage{id: id, node: n, links: link.NewRouter(id), topics: topic.NewStage(n.inputEnv)}
	s.receiver = flow.NewReceiver(s.links, receipts)
	s.troupe = actor.NewTroupe(term, id, func(o *model.Object) actor.Actor { return n.cast(s, o) })
	s.local = &status.Local{Self: id, Name: n.name, Receiver: s.receiver, Troupe: s.troupe}
	if n.cluster != nil {
		s.local.Replica = n.replica
	}
	return s, nil
}

func (n *Node) api(s *stage) *api.Node {
	return &api.Node{
		Router: n.router, Applied: n.applied, Links: s.links, Shelf: n.shelf, Local: s.local,
		Surveyor: n.surveyor, Keyring: n.keyring, Now: n.Now, Log: n.Log,
	}
}

// cast makes the actor for a store or source.
func (n *Node) cast(s *stage, o *model.Object) actor.Actor {
	env := store.Env{Receiver: s.receiver, Router: n.router, Shelf: n.shelf, Log: n.Log, Scripts: &s.scripts}
	switch o.Kind {
	case kind.BufferKind:
		return buffer.New(env, o.ID)
	case kind.ArchiveKind:
		return archive.New(env, o.ID, n.openArchive, &n.archives, n.Now)
	case kind.PublisherKind:
		return publisher.New(env, o.ID)
	case kind.MQTTInputKind:
		return input.New(n.inputEnv(), o.ID, mqtt.Host{System: n.model.Tree().Authority().GetCertificate(), State: n.state}.Open)
	case kind.KafkaInputKind:
		return kafkainput.New(env, o.ID, n.state)
	case kind.BrokerKind:
		return broker.New(broker.Env{
			Node: n.id, Model: n.model, Tenant: s.topics.Tenant, Certificate: n.keyring.ServerTLS().GetCertificate, Now: n.Now, Log: n.Log,
			Folder: func(id uint64) (journal.FS, error) { return n.folderOf(datafolder.BrokerDir, id) },
		}, o.ID)
	case kind.TopicKind:
		return s.topics.Topic(o.ID)
	case kind.SimulatorKind:
		return simulator.New(n.router, n.Log)
	case kind.OpcUaInputKind:
		return opcua.New(n.inputEnv(), o.ID, n.folder.Path(datafolder.OpcUaDir))
	}
	return nil
}

func (n *Node) inputEnv() input.Env { return input.Env{Router: n.router, Shelf: n.shelf, Log: n.Log} }

func (s *stage) apply(tree *model.Tree) {
	s.receiver.SetBudget(int64(tree.ByID(s.id).Component().MemoryBudget))
	s.receiver.SetGuard(guard{s.node, tree})
	s.troupe.Apply(tree)
}

// folderOf goes by the id, so that an object keeps its files when it is renamed.
func (n *Node) folderOf(dir string, id uint64) (journal.FS, error) {
	all, err := journal.MakeDir(n.folder.Path(dir))
	if err != nil {
		return nil, err
	}
	return journal.MakeDir(filepath.Join(string(all), strconv.FormatUint(id, 10)))
}
