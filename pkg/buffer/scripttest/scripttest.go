// Package scripttest runs a buffer's script with no node and no broker, and
// writes a transcript of what it prints, sends, writes and acknowledges.
package scripttest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// FirstID is the saf_id of each source's first point.
const FirstID = 1<<32 + 1

// Options describe a run. The zero value makes one empty call.
type Options struct {
	// Model holds objects beyond the built-in ones. Buffer is the path of the one
	// that the script runs as; it may be empty unless Model has several.
	Model  []*penstockv1.Edit
	Buffer string

	// The Items of Points index Names, which are relative to Under, or else to
	// the buffer's component.
	Points vqt.Batch
	Names  []string
	Under  string

	CallItems      int       // 0 means the buffer's limit
	Restart        bool      // each call gets a new instance
	Idle           bool      // each source ends with an empty call
	SinkFailsAfter *int      // messages that the sink confirms; nil means all
	Now            time.Time // stops the clock, unless it is zero
}

// Summary counts what happened in a run.
type Summary struct {
	Calls, Points, Acked, Sent, Written, SetAside int
}

// Failure is an error of the script, as opposed to one in the options. It is
// also the transcript's last line.
type Failure struct{ error }

func (f Failure) Unwrap() error { return f.error }

// source is one component's points.
type source struct {
	*model.Object
	points vqt.Batch
	items  map[uint64]*nodev1.Item
}

// Run offers each source's points until a call acknowledges none, or fails.
func Run(ctx context.Context, text string, options Options, transcript io.Writer) (Summary, error) {
	program, err := script.Compile(text)
	if err != nil {
		return Summary{}, err
	}
	host, err := NewHost(options, transcript)
	if err != nil {
		return Summary{}, err
	}
	r := run{Options: options, program: program, host: host, config: host.Config(), begin: func(script.Call) {}}
	if err := r.accept(); err != nil {
		return Summary{}, err
	}
	return r.drainAll(ctx)
}

// Config gives what an instance needs to run on the host.
func (h *Host) Config() script.Config {
	buffer := h.tree.Get(h.buffer)
	processing := buffer.Spec.(*kind.Buffer).Processing
	return script.Config{
		Self: buffer, Host: h, Sink: h,
		Timeout: processing.Timeout, MaxMemory: int64(processing.MaxMemory),
		Now: h.now, Random: rand.NewChaCha8([32]byte{}),
	}
}

type run struct {
	Options
	program  *script.Program
	host     *Host
	config   script.Config
	begin    func(script.Call)
	sources  []*source
	instance *script.Instance
}

// accept takes the points of the options, as if they had been pushed.
func (r *run) accept() error {
	h := r.host
	under, err := model.Clean(cmp.Or(r.Under, h.component))
	if err != nil {
		return err
	}
	items := map[uint64]*nodev1.Item{}
	for i := range r.Points.Len() {
		p := r.Points.At(i)
		item, err := h.store(under, r.Names[p.Item], &p, vqt.Value.Convert)
		if err != nil {
			return fmt.Errorf("point %d: %w", i+1, err)
		}
		if items[p.Item] == nil {
			items[p.Item] = h.tree.Define(p.Item, item.Path, item.Properties)
		}
		r.add(p, items[p.Item])
	}
	return nil
}

// add gives a point to its item's owner.
func (r *run) add(p vqt.Point, item *nodev1.Item) {
	owner := r.host.tree.Owner(item.Path)
	at := slices.IndexFunc(r.sources, func(s *source) bool { return s.ID == owner.ID })
	if at < 0 {
		at, r.sources = len(r.sources), append(r.sources, &source{Object: owner, items: map[uint64]*nodev1.Item{}})
	}
	r.sources[at].points.Append(p)
	r.sources[at].items[p.Item] = item
	r.host.summary.Points++
}

// drainAll ends the transcript with the script's failure, if there is one.
func (r *run) drainAll(ctx context.Context) (_ Summary, err error) {
	defer r.stop()
	if len(r.sources) == 0 {
		r.sources = []*source{{Object: r.host.tree.Get(r.host.component)}}
	}
	for _, s := range r.sources {
		if err = r.drain(ctx, s); err != nil {
			r.host.line("failed: %s", readable(err.Error()))
			err = Failure{err}
			break
		}
	}
	return r.host.summary, cmp.Or(r.host.Flush(), err)
}

func (r *run) drain(ctx context.Context, s *source) error {
	buffer := r.config.Self.Spec.(*kind.Buffer)
	limit := cmp.Or(r.CallItems, min(max(buffer.Limits.CallItems, buffer.Limits.MinItems), buffer.Limits.MaxItems))
	if buffer.Processing.Parallel {
		r.stop()
	}
	r.host.State = nil
	for done, total := 0, s.points.Len(); ; {
		count := min(limit, total-done)
		acked, err := r.call(ctx, s, done, count)
		switch done += acked; {
		case err != nil:
			return err
		case acked == 0 && done+count < total:
			return fmt.Errorf("a full call of %d points was not acknowledged, so the buffer would turn bad: call iter:ack", count)
		case acked == 0, done == total && !r.Idle:
			return nil
		}
	}
}

func (r *run) call(ctx context.Context, s *source, from, count int) (acked int, err error) {
	if r.Restart {
		r.stop()
	}
	if r.instance == nil {
		r.instance = r.program.Start(r.config)
	}
	h := r.host
	h.before, h.Acked = from, 0
	call := script.Call{
		Source: s.ID, SourcePath: s.Path, Items: s.items, Epoch: 1, State: h.State,
		Points: s.points.Slice(from, from+count),
		IDs:    []script.Run{{FirstID: FirstID + uint64(from), Count: count}},
		Acked:  FirstID + uint64(from) - 1,
	}
	r.begin(call)
	err = r.instance.Call(ctx, &call)
	h.showAck()
	h.summary.Calls++
	h.summary.Acked += h.Acked
	return h.Acked, err
}

func (r *run) stop() {
	if r.instance != nil {
		r.instance.Close()
		r.instance = nil
	}
}
