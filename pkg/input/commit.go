package input

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// NoCommunication is the OPC UA status BadNoCommunication, which an input's items get when its connection is lost.
const NoCommunication uint32 = 0x80310000

// committer is a feed's goroutine.
type committer struct {
	in     *Input
	writer *writer
	limit  int
	// noted is by name, and spares a look at in.live for each point.
	noted []bool
	// marked says that no point was written since the items were last marked bad.
	marked bool
}

func (c *committer) run(ctx context.Context, next func(empty *pile) *pile) error {
	defer c.writer.close()
	c.writer.waiting, c.writer.wrote = c.hold, c.note
	for p := next(&pile{}); p != nil; p = next(p) {
		if err := c.commit(ctx, p); err != nil {
			return err
		}
		for _, ack := range p.then {
			ack()
		}
		p.reset()
	}
	return nil
}

func (c *committer) hold(cause error) { c.in.fail(&c.in.held, cause) }

func (c *committer) note(names []string, items []uint64) {
	c.noted, c.marked = append(c.noted, make([]bool, len(names)-len(c.noted))...), false
	for _, item := range items {
		if !c.noted[item] {
			c.noted[item], c.in.live[names[item]] = true, true
		}
	}
}

func (c *committer) commit(ctx context.Context, p *pile) error {
	points, err := c.writer.write(ctx, p)
	if err != nil {
		c.in.lose(p, err)
		return err
	}
	var entries []*nodev1.ShelfEntry
	for _, part := range p.parts {
		if part.refusal != nil {
			entries = append(entries, p.inbound(part).Entry(c.in.path(), part.refusal))
		}
	}
	c.count(uint64(len(p.parts)-len(entries)), p.skipped, 0, uint64(points))
	if err := c.setAside(ctx, entries); err != nil {
		return err
	}
	if p.lostAt != 0 && !c.marked {
		err = c.markBad(ctx, p.lostAt)
	}
	c.hold(nil)
	return err
}

func (c *committer) count(accepted, skipped, setAside, points uint64) {
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	counts := c.in.counts
	counts.Received += accepted + skipped + setAside
	counts.Accepted += accepted
	counts.Skipped += skipped
	counts.SetAside += setAside
	if counts.Points += points; points > 0 {
		c.in.lastTime = time.Now()
	}
}

func (c *committer) setAside(ctx context.Context, entries []*nodev1.ShelfEntry) error {
	for pauses := newPauses(time.Second); len(entries) > 0; {
		kept, err := c.in.env.Shelf.Keep(c.in.id, c.limit, entries)
		c.count(0, 0, uint64(kept), 0)
		switch entries = entries[kept:]; {
		case err == nil:
			c.in.unkept.Close()
		case entries[0].GetPoint() != nil: // upstream keeps no points, so a wait would lose every other item's too
			c.in.unkept.Miss(c.in.log(), time.Now(), time.Now(), int64(len(entries)), err.Error())
			c.count(0, uint64(len(entries)), 0, 0)
			return nil
		default:
			if c.hold(err); !pause(ctx, pauses) {
				return err
			}
		}
	}
	return nil
}

// lose records a gap for the points of a pile that a stop leaves unwritten. Messages come again, as they were not acknowledged.
func (in *Input) lose(p *pile, cause error) {
	if len(p.messages) == 0 && p.points.Len() > 0 {
		from, to := time.Unix(0, slices.Min(p.points.Times)), time.Unix(0, slices.Max(p.points.Times))
		in.unkept.Miss(in.log(), from, to, int64(p.points.Len()), "it was stopped before they could be written: "+cause.Error())
	}
}

// markBad gives one bad point to each item that the input has written to, and to those
// below it that are not bad yet: it wrote to them before the node last started.
func (c *committer) markBad(ctx context.Context, at int64) error {
	paths, self := map[string]bool{}, c.in.path()
	for name := range c.in.live {
		if path, err := model.Resolve(self, name); err == nil {
			paths[path] = true
		}
	}
	for item, current := range c.in.env.Router.Ingest.Current(func(path string) bool { return strings.HasPrefix(path, self+"/") }) {
		paths[item.Path] = current.Quality != NoCommunication
	}
	maps.DeleteFunc(paths, func(_ string, good bool) bool { return !good })
	marks := &pile{names: slices.Sorted(maps.Keys(paths))}
	for i := range marks.names {
		marks.addPoint(vqt.Point{Item: uint64(i), Quality: NoCommunication, Time: at})
	}
	w := newWriter(c.in.env.Router, c.in.id)
	defer w.close()
	w.waiting = c.hold
	if _, err := w.write(ctx, marks); err != nil {
		return err
	}
	clear(c.in.live)
	clear(c.noted)
	c.marked = true
	return nil
}
