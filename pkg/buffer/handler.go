package buffer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/lua53"
	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/store"
	"penstock/pkg/vqt"
)

// handler is one instance of a buffer's script, and that script's host.
type handler struct {
	*values
	*objects
	buffer   *Buffer
	self     *model.Object
	spec     *kind.Buffer
	program  *script.Program
	sink     *store.Outlet
	instance *script.Instance
	keeper   *aside.Keeper

	tree      *model.Tree       // as of the call's start
	libraries map[string]string // the sources that the instance required
	loan      loan

	// Of the call in progress.
	call      script.Call
	outcome   flow.Outcome
	sent      int // the points that the script had reached at its last SEND
	sinkDown  bool
	unshelved error
}

func newHandler(b *Buffer, self *model.Object, program *script.Program, broker *store.Outlet, keeper *aside.Keeper) *handler {
	return &handler{
		values: newValues(b.Router, &b.waits), objects: newObjects(b.Router),
		buffer: b, self: self, spec: self.Spec.(*kind.Buffer), program: program, sink: broker, keeper: keeper, loan: newLoan(),
	}
}

// Handle implements consume.Handler. An ack stands only if all that the script wrote is durable.
func (h *handler) Handle(ctx context.Context, d *flow.Delivery) (flow.Outcome, error) {
	h.prepare(d)
	err := h.instance.Call(ctx, &h.call)
	h.buffer.recent.keep(d, h.instance.Reached(), err != nil)
	unwritten, unshelved := h.awaitWrites(ctx), h.syncShelf()
	lost := errors.Join(unwritten, unshelved)
	outside := h.sinkDown || h.values.cutOff || h.objects.cutOff || unshelved != nil || ctx.Err() != nil
	if err = cmp.Or(err, lost); err != nil && !outside && h.instance.Reached() > 0 {
		err = consume.PointError{Err: err, Last: describe(d, h.instance.Reached()-1)}
	}
	if lost != nil {
		// What the script remembers of these points no longer holds.
		h.forget()
		return flow.Outcome{}, err
	}
	if errors.Is(err, lua53.ErrMemory) {
		h.forget() // or what it holds would fail every later call too
	}
	h.outcome.SetAside = h.keeper.Settle(h.outcome.Count)
	return h.outcome, err
}

// describe names a point in one short line.
func describe(d *flow.Delivery, index int) string {
	const longest = 80
	p := d.Points.At(index)
	value := string(vqt.AppendJSON(nil, p.Value))
	if len(value) > longest {
		value = value[:longest] + "…"
	}
	return aside.Brief(fmt.Sprintf("%s = %s at %s", d.Items[p.Item].GetPath(), value, vqt.AppendTime(nil, p.Time)))
}

// syncShelf gives the call's first failure to set points aside.
func (h *handler) syncShelf() error {
	h.unshelved = cmp.Or(h.unshelved, h.keeper.Sync())
	return h.unshelved
}

// look takes the latest model.
func (h *handler) look() {
	if tree := h.buffer.Router.Model.Tree(); tree != h.tree {
		if h.tree = tree; h.librariesChanged() {
			h.forget()
		}
		h.confine()
	}
}

func (h *handler) prepare(d *flow.Delivery) {
	h.look()
	if h.instance == nil {
		self := cmp.Or(h.tree.ByID(h.self.ID), h.self) // as it is written, since its connection may be beyond the script's reach
		config := script.Config{Self: cmp.Or(h.confined.show(self), self.Redacted()), Host: h, Timeout: h.spec.Processing.Timeout, MaxMemory: int64(h.spec.Processing.MaxMemory)}
		if h.sink != nil {
			config.Sink = h
		}
		h.libraries, h.instance = map[string]string{}, h.program.Start(config)
	}
	h.outcome, h.sent, h.sinkDown, h.unshelved = flow.Outcome{}, 0, false, nil
	h.keeper.Begin(d, h.tree)
	h.Begin(script.Call{Source: d.Source, Epoch: d.Epoch, Points: d.Points, IDs: h.call.IDs[:0], Acked: d.LastID, State: d.Memo, Replay: h.keeper.Replaying(), Items: d.Items})
	if node := h.tree.ByID(d.Source); node != nil {
		h.call.Source, h.call.SourcePath = node.ComponentID(), node.Path
	}
	for _, run := range d.Runs {
		h.call.IDs = append(h.call.IDs, script.Run(run))
	}
	h.values.begin(h.tree, d.Via, h.self.ID)
	h.objects.begin(d.Items)
}

func (h *handler) librariesChanged() bool {
	for name, required := range h.libraries {
		if source, _ := h.tree.Library(h.self.Path, name); source != required {
			return true
		}
	}
	return false
}

// forget makes the next call start the script afresh.
func (h *handler) forget() {
	if h.instance != nil {
		h.instance.Close()
		h.instance = nil
	}
}

// Close implements consume.Handler.
func (h *handler) Close() {
	h.forget()
	h.closeStream()
}

// Library implements script.Host.
func (h *handler) Library(name string) (source string, ok bool) {
	source, ok = h.tree.Library(h.self.Path, name)
	h.libraries[name] = source
	return source, ok
}

// Log implements script.Host.
func (h *handler) Log(level slog.Level, message string) { h.buffer.logs.add(level, message) }

// Ack implements script.Host.
func (h *handler) Ack(count int) { h.outcome.Count = count }

// SetState implements script.Host.
func (h *handler) SetState(state []byte) { h.outcome.Memo = append([]byte{}, state...) }

// SetAside implements script.Host.
func (h *handler) SetAside(_ context.Context, index int, reason string) error {
	h.keeper.Point(index, reason)
	return nil
}
