// Package node assembles a master core, a local core or a connector from the other packages.
package node

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/grpc"

	"penstock/pkg/api"
	"penstock/pkg/archive"
	"penstock/pkg/archive/mirror"
	"penstock/pkg/aside"
	"penstock/pkg/cluster"
	"penstock/pkg/datafolder"
	"penstock/pkg/flow"
	"penstock/pkg/identity"
	"penstock/pkg/identity/access"
	"penstock/pkg/ingest"
	"penstock/pkg/journal"
	"penstock/pkg/kind"
	"penstock/pkg/link"
	"penstock/pkg/master/attachment"
	"penstock/pkg/model"
	"penstock/pkg/model/modelcache"
	"penstock/pkg/node/founding"
	"penstock/pkg/push"
	"penstock/pkg/script"
	"penstock/pkg/status"
	journalv1 "penstock/proto/penstock/journal/v1"
)

const (
	defaultListen = "127.0.0.1:7420"
	// electionPatience is how long a call to the master waits on one of its nodes, for a leader.
	electionPatience = 3 * time.Second
)

// AdminFile is the master's context for ctl, in its data folder.
const AdminFile = datafolder.AdminFile

// Options are a node's flags.
type Options struct {
	// Connector says which program this is. A core runs the master or a local core.
	Connector bool
	Data      string
	Listen    string
	Advertise string
	HTTP      string
	Join      string
	// Parent is one address, or several with commas between.
	Parent string
	// JournalSize, if larger than the model's journal.max_size, replaces it.
	JournalSize kind.Size
	// WrapFS, unless nil, comes between the journal and its folder.
	WrapFS func(journal.FS) journal.FS
	// Now, unless nil, replaces the wall clock for points, the journal, tokens and certificates.
	Now func() time.Time
	Log *slog.Logger
}

// Node is one process's component.
type Node struct {
	Options
	*stage
	closers []func() error // in the order of opening

	folder      *datafolder.Folder
	listener    net.Listener
	http        net.Listener // nil unless asked for
	state       *bbolt.DB
	cluster     *cluster.Cluster  // on the master
	cache       *modelcache.Cache // elsewhere
	keyring     *identity.Keyring
	attachments *attachment.Replica // on the master
	copies      *mirror.Copies      // on the master
	archives    archive.Turns

	// model is set before a version takes effect, unless it changes nothing here, and applied after.
	model, applied *model.Live
	applying       sync.Mutex // guards office too
	office         *office

	ingest   *ingest.Ingest
	shelf    aside.Shelf
	calls    *link.Calls
	router   *push.Router
	source   *flow.Source
	surveyor *status.Surveyor
}

// New opens a data folder and the node's ports, after joining if it must. The caller must then call Run.
func New(ctx context.Context, o Options) (*Node, error) {
	if o.Now == nil {
		o.Now = time.Now
	}
	n := &Node{Options: o}
	if err := n.open(ctx); err != nil {
		return nil, errors.Join(err, n.close())
	}
	return n, nil
}

// Address is where the node listens.
func (n *Node) Address() string { return n.listener.Addr().String() }

func (n *Node) open(ctx context.Context) (err error) {
	for _, address := range append(n.parents(), n.Advertise) {
		if err := founding.CheckAddress(cmp.Or(address, defaultListen)); err != nil {
			return err
		}
	}
	if n.folder, err = datafolder.Open(n.Data); err != nil {
		return err
	}
	n.closers = append(n.closers, n.folder.Close)
	if n.folder.Self.Component == 0 && n.Join == "" {
		return fmt.Errorf("%s holds no node: join a system with --join and a token from `ctl token PATH`, or found one with `core init`", n.Data)
	}
	n.Listen, n.Advertise = n.folder.Self.Addresses(n.Listen, n.Advertise)
	n.Listen = cmp.Or(n.Listen, defaultListen)
	tree, err := n.openModel(ctx)
	if err != nil {
		return err
	}
	if err := n.folder.KeepAddresses(n.Listen, n.Advertise); err != nil { // a node starts on a full disk too
		n.Log.Warn("the next start needs --listen and --advertise again", "cause", err)
	}
	n.model, n.applied = model.NewLive(tree), model.NewLive(tree)
	if n.keyring, err = identity.NewKeyring(string(tree.Authority().Certificate), n.folder.Self.Certificate, n.folder.Self.Key, n.revoked); err != nil {
		return err
	}
	if err := n.openJournals(tree); err != nil {
		return err
	}
	return n.assemble()
}

// openModel gives the model to start from. It listens first, so that a port in use spends no token.
func (n *Node) openModel(ctx context.Context) (tree *model.Tree, err error) {
	if err := n.openState(); err != nil {
		return nil, err
	}
	self := &n.folder.Self
	if self.Component == 0 || n.rejoins() {
		if err := n.listen(); err != nil {
			return nil, err
		}
		if err := n.join(ctx); err != nil {
			return nil, err
		}
	}
	if self.Component == model.MasterID {
		if n.cluster, err = cluster.Open(n.folder.Path(datafolder.RaftDir), self.Node, n.Log); err != nil {
			return nil, err
		}
		tree, n.closers = n.cluster.Tree(), append(n.closers, n.cluster.Close)
	}
	// A new node of the master starts from the model that it joined with, until raft has caught up.
	if tree == nil || tree.ByID(self.Node) == nil || tree.ByID(self.Node).Node.Address == "" {
		if n.cache, tree, err = modelcache.Open(n.state); err != nil {
			return nil, n.damagedState(err)
		}
	}
	if tree.ByID(self.Node) == nil && self.Component != model.MasterID {
		return nil, fmt.Errorf("%s has lost its copy of the model: %s", n.Data, rejoinAdvice)
	}
	if tree.ByID(self.Node) == nil {
		return nil, fmt.Errorf("%s has lost its copy of the model: restore it from a backup", n.Data)
	}
	if err := n.checkKind(string(tree.ByID(self.Node).Kind)); err != nil || n.listener != nil {
		return tree, err
	}
	return tree, n.listen()
}

func (n *Node) checkKind(name string) error {
	if isConnector := name == string(kind.ConnectorKind); isConnector && !n.Connector {
		return fmt.Errorf("this node is a %s: start it with `connector run`", name)
	} else if !isConnector && n.Connector {
		return fmt.Errorf("this node is a %s: start it with `core run`", name)
	}
	return nil
}

func (n *Node) listen() (err error) {
	if n.listener, err = net.Listen("tcp", n.Listen); err != nil {
		return fmt.Errorf("%w (choose another address with --listen)", err)
	}
	n.closers = append(n.closers, n.listener.Close)
	if n.HTTP == "" {
		return nil
	}
	if n.http, err = net.Listen("tcp", n.HTTP); err != nil {
		return fmt.Errorf("%w (choose another address with --http)", err)
	}
	n.closers = append(n.closers, n.http.Close)
	return nil
}

// address gives what others should dial, where known is what they were last told.
func (n *Node) address(known string) string {
	bound := n.listener.Addr().(*net.TCPAddr)
	host, _, _ := net.SplitHostPort(n.Listen)
	if bound.IP.IsUnspecified() {
		machine, _ := os.Hostname() // without one, --advertise is the only way
		host, _, _ = net.SplitHostPort(known)
		host = cmp.Or(host, machine)
	}
	return cmp.Or(n.Advertise, net.JoinHostPort(host, strconv.Itoa(bound.Port)))
}

func (n *Node) openJournals(tree *model.Tree) error {
	var dir journal.FS
	dir, err := journal.MakeDir(n.folder.Path(datafolder.JournalDir))
	if err != nil {
		return err
	}
	if n.WrapFS != nil {
		dir = n.WrapFS(dir)
	}
	if n.ingest, err = ingest.Open(ingest.Options{Self: n.folder.Self.Node, Tree: tree, FS: dir, LeastSize: int64(n.JournalSize), Now: n.Now, Log: n.Log, ConvertScripted: script.Convert}); err != nil {
		return err
	}
	n.closers = append(n.closers, n.ingest.Journal.Close)
	if dir, err = journal.MakeDir(n.folder.Path(datafolder.AsideDir)); err != nil {
		return err
	}
	if n.shelf, err = aside.Open(dir, n.Log); err != nil {
		return fmt.Errorf("what was set aside: %w", err)
	}
	n.closers = append(n.closers, n.shelf.Journal.Close)
	return nil
}

func (n *Node) assemble() (err error) {
	self := n.folder.Self
	if n.stage, err = n.newStage(context.Background(), self.Node); err != nil {
		return err
	}
	n.calls = link.NewCalls(n.links, func(id uint64) []grpc.DialOption {
		return append(dialOptions(n.keyring.ClientTLS(id)), grpc.WithPerRPCCredentials(access.PassFor(id)))
	}, n.name)
	n.router = &push.Router{Self: self.Component, Node: n.id, Model: n.model, Ingest: n.ingest, Conn: n.calls.To}
	n.surveyor = status.NewSurveyor(n.calls.To, n.links.Lost)
	n.source = flow.NewSource(flow.SourceOptions{
		Journal: n.ingest.Journal, Catalog: n.ingest, Network: n.links, Node: status.NodeOf(n.model.Tree().ByID(n.id)), Target: n.target, Log: n.Log,
		Vanished: func(store uint64) *journalv1.Vanished { return n.model.Tree().ByID(n.id).Node.Vanished[store] },
	})
	n.links.Handle(n.source, n.receiver)
	n.local.Journal, n.local.Syncs, n.local.Source, n.local.Shelf = n.ingest.Journal, &n.ingest.Syncs, n.source, n.shelf
	face := n.api(n.stage)
	if n.cluster != nil {
		folder, err := attachment.OpenFolder(n.folder.Path(datafolder.AttachmentDir))
		if err != nil {
			return err
		}
		n.attachments = &attachment.Replica{Folder: folder, Self: n.id, Tree: n.newestTree, Changed: n.cluster.Changed, Conn: n.calls.To, Log: n.Log}
		n.copies = n.newCopies()
		face.Member, face.Attachments, face.Copies = member{n}, n.attachments, n.copies
		n.calls.Expect(link.Expected{Component: model.MasterID, Patience: electionPatience, Absence: status.NoLeader})
		n.cluster.Connect(n.dialRaft)
	}
	n.server = api.NewServer(face)
	return nil
}

// revoked reports whether this node knows that a server was removed or replaced.
func (n *Node) revoked(cert *x509.Certificate) bool {
	tree := n.model.Tree()
	component := tree.ByID(identity.Component(cert))
	return component == nil || component.Node == nil || identity.Listed(cert, tree.RevokedKeys(component))
}

func (n *Node) name(id uint64) string {
	if tree := n.model.Tree(); tree.ByID(id) != nil {
		return tree.Label(tree.ByID(id))
	}
	return fmt.Sprintf("object %d", id)
}

func (n *Node) close() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		if failure := closer(); !errors.Is(failure, net.ErrClosed) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
