package node

import (
	"context"
	"time"

	"penstock/pkg/api"
	"penstock/pkg/link"
	"penstock/pkg/master"
	"penstock/pkg/model"
)

// office is the master's own stage, which its leader runs for one term. Every node of the master links to it, this one too.
type office struct {
	*stage
	term      context.Context
	master    *master.Master
	handovers chan uint64
	// resting is set while the actors wait for a handover. Node.applying guards it.
	resting bool
}

// lead holds the office whenever this node is elected, until ctx ends.
func (n *Node) lead(ctx context.Context) error {
	for {
		term, err := n.cluster.AwaitTerm(ctx)
		if err != nil {
			return nil //nolint:nilerr // the context ended
		}
		o, err := n.newOffice(term)
		if err == nil {
			err = n.hold(ctx, o)
		}
		if err != nil {
			return err
		}
	}
}

func (n *Node) newOffice(term context.Context) (*office, error) {
	s, err := n.newStage(term, model.MasterID)
	if err != nil {
		return nil, err
	}
	o := &office{stage: s, term: term, handovers: make(chan uint64, 1)}
	o.master = &master.Master{
		Cluster: n.cluster, Attachments: n.attachments, Copies: n.copies, Surveyor: n.surveyor, Now: n.Now, Log: n.Log,
		HandOverTo: func(member uint64) {
			select {
			case o.handovers <- member:
			default: // one is under way
			}
		},
	}
	face := n.api(s)
	face.Master = o.master
	s.server = api.NewServer(face)
	s.links.Handle(s.receiver)
	return o, nil
}

// hold runs an office until its term or ctx ends.
func (n *Node) hold(ctx context.Context, o *office) error {
	n.Log.Info("leading the master")
	n.followCluster() // what the last leader did must be in effect before anything runs
	n.setOffice(o, false)
	jobs := newCrew()
	stop := jobs.start(o.links.Run, serve(o.server, o.links.Listener()), o.master.FinishRemovals, o.master.KeepMembers,
		func(ctx context.Context) error { return n.keepReceipts(ctx, o.stage) },
		func(ctx context.Context) error { link.Join(ctx, o.links, n.links); return nil })

	var err error
	for working := true; working; {
		select {
		case member := <-o.handovers:
			n.handOver(o, func(context.Context) uint64 { return member })
			n.setOffice(o, false) // in case it failed
		case <-ctx.Done():
			n.handOver(o, func(ctx context.Context) uint64 { return append(o.master.Successors(ctx), 0)[0] })
			working = false
		case <-o.term.Done():
			n.Log.Info("no longer leading the master")
			working = false
		case err = <-jobs.failed:
			working = false
		}
	}
	n.setOffice(nil, false)
	stop()
	o.troupe.Stop()
	n.saveReceipts(o.stage)
	return err
}

// handOver lets the stores finish and their acks reach the sources first, so that the next leader repeats nothing.
func (n *Node) handOver(o *office, successor func(context.Context) uint64) {
	const patience = 2 * time.Second
	n.setOffice(o, true)
	o.troupe.Stop()
	ctx, cancel := context.WithTimeout(o.term, patience)
	defer cancel()
	member := successor(ctx)
	if member == 0 {
		return
	}
	n.surveyor.Survey(ctx, n.model.Tree()) // its calls travel behind the acks
	if err := n.cluster.HandOver(member); err != nil {
		n.Log.Warn("cannot hand over the leadership", "to", n.name(member), "error", err)
		return
	}
	select {
	case <-o.term.Done():
	case <-time.After(patience):
	}
}

func (n *Node) setOffice(o *office, resting bool) {
	n.applying.Lock()
	defer n.applying.Unlock()
	if n.office = o; o == nil || o.term.Err() != nil {
		return
	}
	if o.resting = resting; resting {
		o.troupe.Apply(model.Empty())
	} else {
		o.apply(n.model.Tree())
	}
}
