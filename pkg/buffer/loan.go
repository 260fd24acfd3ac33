package buffer

import (
	"fmt"
	"iter"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/script"
	"penstock/pkg/sink"
	"penstock/pkg/store"
	api "penstock/proto/penstock/v1"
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
	h.allow(h.pathsOfCall)
	return h.loan.topics[topic]
}

func (h *handler) allow(paths iter.Seq[string]) {
	route, _ := payload.NewRoute(h.spec.Sink, "", "") // the sink has parsed its templates
	for path := range paths {
		item := payload.Item{Path: path}
		route.Address(&item, h.call.SourcePath, true)
		h.loan.topics[item.Topic] = true
	}
}

// pathsOfCall yields those of its source and items. A replay of messages has no points, so it has all that its source gives the buffer.
func (h *handler) pathsOfCall(yield func(path string) bool) {
	if !yield(h.call.SourcePath) {
		return
	}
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

// checkShelved holds a message from the shelf to the loan too, since it may be older than it.
// The entry names its item where that is known, which the model may since have lost.
func (h *handler) checkShelved(entry *api.Aside, m sink.Message) error {
	before := h.tree
	if h.look(); h.tree != before || entry.Source != h.call.SourcePath {
		h.Begin(script.Call{SourcePath: entry.Source})
	}
	if entry.Item != "" {
		h.allow(slices.Values([]string{entry.Item}))
	}
	err := h.CheckTopics(m)
	if err != nil && entry.Item == "" {
		return fmt.Errorf("it is not known to stem from one item, so that of its topic may have been removed or moved since: %w", err)
	}
	return err
}
