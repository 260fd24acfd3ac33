package buffer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"penstock/pkg/aside"
	"penstock/pkg/buffer/scripttest"
	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// The limits of a trial run.
const (
	samplePoints   = 100
	sampleSize     = 256 << 10
	transcriptSize = 256 << 10
	trialTime      = 10 * time.Second
)

// sample holds a few points of a buffer's latest call, for trial runs.
type sample struct {
	mu     sync.Mutex
	points []vqt.Point
	items  []*nodev1.Item // of each point
	// failing is the source whose call failed on these points. Other sources' calls do not replace them.
	failing uint64
}

// keep takes points up to the last that a call reached, or around it, so that a trial meets the one that the script failed on.
func (s *sample) keep(d *flow.Delivery, reached int, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.Points.Len() == 0 || !failed && s.failing != 0 && s.failing != d.Source {
		return
	}
	if s.points, s.items, s.failing = s.points[:0], s.items[:0], 0; failed {
		s.failing = d.Source
	}
	for i, size := min(max(reached, samplePoints), d.Points.Len())-1, 0; i >= 0 && len(s.points) < samplePoints && size < sampleSize; i-- {
		p := d.Points.At(i)
		if i >= reached && reached > 0 && p.Size() > sampleSize/(2*samplePoints) { // it must leave room for the last one reached
			continue
		}
		if item := d.Items[p.Item]; item != nil {
			s.points, s.items, size = append(s.points, p), append(s.items, item), size+p.Size()
		}
	}
}

func (s *sample) addTo(trial *scripttest.Trial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range slices.Backward(s.points) {
		trial.Points, trial.Items[p.Item] = append(trial.Points, p), s.items[i]
	}
}

// Try runs a script in the buffer's place, with no effect. It reaches no more than the buffer's own script, and nothing outside under.
func (b *Buffer) Try(ctx context.Context, source, under string) (*api.TryScriptResponse, error) {
	if !b.trying.TryLock() {
		return nil, model.Refuse(model.ErrConflict, "another trial run of this buffer is in progress")
	}
	defer b.trying.Unlock()
	ctx, cancel := context.WithTimeout(ctx, trialTime)
	defer cancel()
	tree := b.Router.Model.Tree()
	self := tree.ByID(b.ID)
	if self == nil {
		return nil, model.Refuse(model.ErrNotFound, "the buffer was removed")
	}
	world := newHandler(b, self, nil, nil, nil)
	world.tree, world.loan.written, world.loan.connection = tree, self, self.Connection()
	if world.confine(); len(under) > len(world.confined) { // both are at or above the buffer
		world.confined = confinement(under)
	}
	trial := scripttest.Trial{Tree: tree, Buffer: self, World: world, Items: map[uint64]*nodev1.Item{}}
	world.values.begin(tree, nil, b.ID)
	world.objects.begin(trial.Items)
	if b.recent.addTo(&trial); len(trial.Points) == 0 {
		addCurrentValues(ctx, &trial)
	}

	var out transcript
	summary, err := trial.Run(ctx, source, &out)
	answer := &api.TryScriptResponse{
		Transcript: strings.ToValidUTF8(out.text.String(), "?"), TranscriptCut: out.cut,
		Acked: uint32(summary.Acked), Sent: uint32(summary.Sent), Written: uint32(summary.Written), SetAside: uint32(summary.SetAside),
	}
	for _, p := range trial.Points {
		answer.Points = append(answer.Points, wire.ToPoint(trial.Items[p.Item].Path, p))
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		answer.Error = "a trial run may take " + trialTime.String() + ", and this one was stopped"
	case errors.As(err, new(scripttest.Failure)):
		answer.Error = aside.Brief(err.Error())
	case err != nil:
		return nil, err
	}
	return answer, nil
}

// addCurrentValues serves a buffer that has had no call, from the first of its items that its host knows.
func addCurrentValues(ctx context.Context, trial *scripttest.Trial) {
	asked, size := 0, 0
	for o := range trial.Tree.Walk(model.MasterPath) {
		if asked == samplePoints || size >= sampleSize {
			return
		}
		if o.Kind != kind.ItemKind || !slices.Contains(trial.Tree.Stores(o.Path), trial.Buffer.ID) {
			continue
		}
		asked++
		if p, ok, _ := trial.World.GetValue(ctx, o.Path); ok { // an item out of reach is left out
			p.Item, size = model.ValueID(o.ID), size+p.Size()
			trial.Points, trial.Items[p.Item] = append(trial.Points, p), trial.Tree.Define(p.Item, o.Path, o.Properties)
		}
	}
}

// CheckReach implements scripttest.World.
func (h *handler) CheckReach(path string) error { return h.confined.check(path) }

// transcript keeps the start of what is written to it.
type transcript struct {
	text strings.Builder
	cut  bool
}

func (t *transcript) Write(p []byte) (int, error) {
	room := min(len(p), transcriptSize-t.text.Len())
	t.text.Write(p[:room])
	t.cut = t.cut || room < len(p)
	return len(p), nil
}
