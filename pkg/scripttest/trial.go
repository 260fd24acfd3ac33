package scripttest

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// World is the part of a script.Host that only reads, and the check of what a script may reach.
type World interface {
	GetValue(ctx context.Context, path string) (vqt.Point, bool, error)
	Object(ctx context.Context, path string) (*model.Object, error)
	ObjectByID(ctx context.Context, id uint64) (*model.Object, error)
	Children(ctx context.Context, path string) ([]*model.Object, error)
	Owner(path string) *model.Object
	Good(ctx context.Context, path string) (bool, error)
	CheckReach(path string) error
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
		values: map[string]vqt.Point{}, out: bufio.NewWriter(transcript), summary: Summary{Points: len(t.Points)},
	}
	r := run{program: program, host: host, config: host.Config()}
	r.config.Self, r.config.Host = t.Buffer.Redacted(), liveHost{t.World, effects{host}}
	return r.drainAll(ctx, t.sources())
}

// drainAll ends the transcript with the script's failure, if there is one.
func (r *run) drainAll(ctx context.Context, sources []*source) (_ Summary, err error) {
	defer r.stop()
	for _, s := range sources {
		if err = r.drain(ctx, s); err != nil {
			r.host.line("failed: %s", readable(err.Error()))
			err = Failure{err}
			break
		}
	}
	return r.host.summary, cmp.Or(r.host.Flush(), err)
}

func (t Trial) sources() (sources []*source) {
	for _, p := range t.Points {
		owner := t.Tree.Owner(t.Items[p.Item].Path)
		at := slices.IndexFunc(sources, func(s *source) bool { return s.ID == owner.ID })
		if at < 0 {
			at, sources = len(sources), append(sources, &source{Object: owner, items: t.Items})
		}
		sources[at].points.Append(p)
	}
	if sources == nil {
		return []*source{{Object: t.Tree.Owner(t.Buffer.Path)}}
	}
	return sources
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
