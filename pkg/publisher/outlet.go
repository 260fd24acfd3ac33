package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/sink"
	"penstock/pkg/sink/kafka"
	"penstock/pkg/store"
	journalpb "penstock/proto/penstock/journal/v1"
)

// holdOff keeps two hosts that both take themselves for the publisher's from fencing each other without pause.
const holdOff = 3 * time.Second

var errNoSink = errors.New("the publisher has no sink, so it holds its points")

// connection is what both kinds of sink can do.
type connection interface {
	store.Connection
	payload.Broker
}

// outlet is a publisher's open sink, which is plain or transactional, with the registry of each cluster.
type outlet struct {
	connection
	plain         sink.Sink
	transactional sink.Transactional
	registries    store.Registries
}

func (r *run) open() (o *outlet, err error) {
	if !r.spec.Sink.HasBroker() {
		return nil, errNoSink
	}
	o, settings := &outlet{}, *r.spec.Sink
	if o.registries, err = store.OpenRegistries(&settings); settings.MQTT != nil && r.spec.AtMostOnce() {
		unconfirmed := *settings.MQTT // at a higher level the sink itself would send again
		unconfirmed.QoS, settings.MQTT = 0, &unconfirmed
	}
	if settings.Kafka != nil && !r.spec.Batched {
		settings.Kafka = kafka.Lingering(*settings.Kafka)
	}
	switch {
	case err != nil:
	case r.spec.ExactlyOnce:
		o.transactional, err = kafka.NewTransactional(*settings.Kafka, transactions(r.spec, r.Router.Model.Tree(), r.ID), r.log)
		o.connection = o.transactional
	default:
		o.plain, err = store.OpenSinkFrom(r.Router, r.ID, &settings, r.log)
		o.connection = o.plain
	}
	return o, err
}

// transactions gives an id that stays through moves and renames, and that no other system on the cluster has.
func transactions(spec *kind.Publisher, tree *model.Tree, id uint64) kafka.Transactions {
	return kafka.Transactions{
		ID:    cmp.Or(spec.Transactions.ID, fmt.Sprintf("penstock-%s-%d", tree.SystemID(), id)),
		Topic: spec.Transactions.PositionsTopic, HoldOff: holdOff,
	}
}

func (o *outlet) Close() error {
	o.registries.Close()
	return o.connection.Close()
}

// stream is one epoch of one node's journal.
type stream struct{ source, epoch uint64 }

// positionKey begins with the publisher, since one that takes over a transactional id has not published what the last one did.
const positionKey = "%d %d %d"

// position is the very progress that the source is told, so that the ledger is right even if it never is.
func (s stream) position(publisher uint64, progress *journalpb.Progress) sink.Position {
	value, _ := proto.Marshal(progress) // it has no strings, so it cannot fail
	return sink.Position{Key: fmt.Sprintf(positionKey, publisher, s.source, s.epoch), Value: value}
}

func (s stream) ack(progress *journalpb.Progress) *journalpb.Ack {
	return &journalpb.Ack{Epochs: map[uint64]*journalpb.Progress{s.epoch: progress}}
}

// resume fences earlier hosts, and completes on a detached store's flows what any of them has committed.
func (o *outlet) resume(ctx context.Context, receiver *flow.Receiver, id uint64) error {
	if o.transactional == nil {
		return nil
	}
	positions, err := o.transactional.Resume(ctx)
	if err != nil {
		return err
	}
	acks := map[uint64]*journalpb.Ack{}
	for key, value := range positions {
		publisher, s, progress := uint64(0), stream{}, &journalpb.Progress{}
		if _, err := fmt.Sscanf(key, positionKey, &publisher, &s.source, &s.epoch); err != nil || proto.Unmarshal(value, progress) != nil {
			return fmt.Errorf("the position %.60q is not a publisher's: give transactions.id a value that nothing else uses", key)
		} else if publisher != id {
			continue
		}
		acks[s.source] = cmp.Or(acks[s.source], s.ack(progress))
		acks[s.source].Epochs[s.epoch] = progress
	}
	for source, ack := range acks {
		receiver.Acknowledge(id, source, ack)
	}
	return nil
}
