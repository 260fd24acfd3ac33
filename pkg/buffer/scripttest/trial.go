package scripttest

import (
	"bufio"
	"context"
	"io"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// World is the part of a script.Host that only reads, and the checks of what a script may reach.
type World interface {
	GetValue(ctx context.Context, path string) (vqt.Point, bool, error)
	Object(ctx context.Context, path string) (*model.Object, error)
	ObjectByID(ctx context.Context, id uint64) (*model.Object, error)
	Children(ctx context.Context, path string) ([]*model.Object, error)
	Owner(path string) *model.Object
	Good(ctx context.Context, path string) (bool, error)
	script.Historian

	CheckReach(path string) error
	// CheckTopics judges messages of the call that Begin was last given.
	CheckTopics(...sink.Message) error
	Begin(script.Call)
}

// Trial is a run that reads a live system, and changes nothing in it.
type Trial struct {
	Tree   *model.Tree
	Buffer *model.Object
	World  World
	// Items defines the items of Points, by prp_id.
	Points []vqt.Point
	Items  map[uint64]*nodev1.Item
}

// Run is like the package's Run.
func (t Trial) Run(ctx context.Context, text string, transcript io.Writer) (Summary, error) {
	program, err := script.Compile(text)
	if err != nil {
		return Summary{}, Failure{err}
	}
	whole, err := t.Tree.Connected(t.Buffer)
	if err != nil {
		return Summary{}, err
	}
	host := &Host{
		tree: t.Tree, buffer: t.Buffer.Path, component: t.Tree.Owner(t.Buffer.Path).Path, settings: kind.SinkOf(whole.Redacted().Spec),
		values: map[string]vqt.Point{}, out: bufio.NewWriter(transcript),
	}
	r := run{program: program, host: host, config: host.Config()}
	r.config.Self, r.config.Host = t.Buffer.Redacted(), liveHost{t.World, effects{host}}
	r.config.Sink, r.begin = liveSink{host, t.World}, t.World.Begin
	for _, p := range t.Points {
		r.add(p, t.Items[p.Item])
	}
	return r.drainAll(ctx)
}

// effects puts a Host one level deeper, so that a World's methods win over its own.
type effects struct{ *Host }

// liveHost reads from the World, and leaves all else to a Host.
type liveHost struct {
	World
	effects
}

func (h liveHost) GetValue(ctx context.Context, path string) (vqt.Point, bool, error) {
	if p, written := h.values[path]; written {
		return p, true, nil
	}
	return h.World.GetValue(ctx, path)
}

func (h liveHost) SetValue(ctx context.Context, name string, p vqt.Point) error {
	path, err := model.Resolve(h.component, name)
	if err == nil {
		err = h.CheckReach(path)
	}
	if err != nil {
		return err
	}
	return h.Host.SetValue(ctx, path, p)
}

// SetProperties only shows the change, since the World would not have it.
func (h liveHost) SetProperties(_ context.Context, path, mergeJSON string) error {
	err := h.CheckReach(path)
	if err == nil {
		h.line("changed %s: %s", path, mergeJSON)
	}
	return err
}

// liveSink refuses the topics that the World would.
type liveSink struct {
	*Host
	world World
}

func (s liveSink) Send(ctx context.Context, b sink.Batch) (acked int, err error) {
	if err := s.world.CheckTopics(b.Messages...); err != nil {
		return 0, err
	}
	return s.Host.Send(ctx, b)
}

func (s liveSink) Target(ctx context.Context, m sink.Message) (sink.Target, error) {
	if err := s.world.CheckTopics(m); err != nil {
		return sink.Target{}, err
	}
	return s.Host.Target(ctx, m)
}
