package buffer

import (
	"context"
	"fmt"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/script"
	"penstock/pkg/sink"
	"penstock/pkg/store"
)

// loan holds a confined script to its sink's own topic, if the sink's connection lies outside the confinement.
// The admin who steers the script may not change that topic, and must not get round that by naming another.
type loan struct {
	written *model.Object // the buffer, as of the last look
	// connection is the path of the one that the Run has open, or "" if its sink is inline.
	connection string
	// topics are those that the sink's template has given so far.
	topics  map[string]bool
	learned bool // from the call in progress
}

// newLoan assumes the widest connection, until the model names it.
func newLoan() loan { return loan{connection: model.SystemPath, topics: map[string]bool{}} }

// follow ignores settings that are meant for the next Run, since this one still has its old connection.
func (l *loan) follow(tree *model.Tree, written *model.Object, post *store.Post) {
	if written == l.written {
		return
	}
	if whole, err := tree.Connected(written); err == nil && post.Runs(whole) {
		l.written, l.connection = written, written.Connection()
	}
}

func (h *handler) onLoan() bool {
	return h.loan.connection != "" && !model.Within(h.loan.connection, string(h.confined))
}

// ownTopic reports whether the sink's template gives a topic, for the call's source or one of its items.
func (h *handler) ownTopic(topic string) bool {
	if h.loan.topics[topic] || h.loan.learned {
		return h.loan.topics[topic]
	}
	h.loan.learned = true
	route, _ := payload.NewRoute(h.spec.Sink, "", "") // the sink has parsed its templates
	allow := func(path string) {
		item := payload.Item{Path: path}
		route.Address(&item, h.call.SourcePath, true)
		h.loan.topics[item.Topic] = true
	}
	allow(h.call.SourcePath)
	for path := range h.itemsOfCall {
		allow(path)
	}
	return h.loan.topics[topic]
}

// itemsOfCall yields paths. A replay of messages has no points, so it has all that its source gives the buffer.
func (h *handler) itemsOfCall(yield func(path string) bool) {
	if h.call.Points != nil {
		for _, id := range h.call.Points.Items {
			if !yield(h.call.Items[id].GetPath()) {
				return
			}
		}
	} else if source := h.tree.Owner(h.call.SourcePath); source != nil {
		for o := range h.tree.Walk(source.Path) {
			given := o.Kind == kind.ItemKind && h.tree.Owner(o.Path).ID == source.ID && slices.Contains(h.tree.Stores(o.Path), h.self.ID)
			if given && !yield(o.Path) {
				return
			}
		}
	}
}

func (h *handler) notLent(what, name string) error {
	return fmt.Errorf("the %s %.100q is not the sink's own, and the sink's connection is outside %s, "+
		"to which this script is confined: see `ctl trust --help`", what, name, h.confined)
}

// Begin implements scripttest.World.
func (h *handler) Begin(call script.Call) { h.call, h.loan.learned = call, false }

// CheckTopics implements scripttest.World.
func (h *handler) CheckTopics(messages ...sink.Message) error {
	if !h.onLoan() {
		return nil
	}
	for i := range messages {
		if topic := messages[i].Topic; topic != "" && !h.ownTopic(topic) {
			return h.notLent("topic", topic)
		}
	}
	return nil
}

// replaySink holds messages from the shelf to the loan too, since they may be older than it.
type replaySink struct {
	sink.Sink
	h *handler
}

func (r replaySink) Send(ctx context.Context, b sink.Batch) sink.Result {
	r.h.look()
	r.h.Begin(script.Call{SourcePath: string(b.Key)})
	if err := r.h.CheckTopics(b.Messages...); err != nil {
		return sink.Result{Err: err}
	}
	return r.Sink.Send(ctx, b)
}
