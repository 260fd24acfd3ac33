package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	pb "penstock/proto/penstock/journal/v1"
)

const (
	compactionName = "compaction.tmp"

	// A segment is left alone for one or two of these, since most are released by then.
	compactionDelay = 5 * time.Second
)

// compactDue rewrites the segments that a backlog keeps, until ctx ends. Ids and positions stay as they are.
func (j *Journal) compactDue(ctx context.Context) {
	var ripe, ripening uint64
	tick := time.NewTimer(compactionDelay)
	defer tick.Stop()
	for next := time.Now().Add(compactionDelay); ; {
		// One round answers both signals.
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-j.crowded:
		}
		select {
		case <-j.crowded:
		default:
		}
		j.mu.Lock()
		sealed := j.replayFrom
		j.mu.Unlock()
		if !time.Now().Before(next) {
			ripe, ripening, next = max(ripe, ripening), sealed, time.Now().Add(compactionDelay)
		}
		if tick.Reset(time.Until(next)); j.isCrowded() {
			ripe = sealed
		}
		for ctx.Err() == nil {
			inputs, done := j.due(ripe)
			if inputs == nil {
				break
			}
			if err := j.compact(ctx, inputs, done); err != nil && ctx.Err() == nil {
				j.report("compacting", err)
				break
			}
		}
	}
}

// due gives consecutive segments, below a number, that are worth writing anew as one.
// It starts from the newest, which are the furthest from being released.
func (j *Journal) due(before uint64) ([]*pb.Segment, progress) {
	j.mu.Lock()
	defer j.mu.Unlock()
	done, segments := j.index.progress(), j.index.Segments
	for i, s := range slices.Backward(segments) {
		switch {
		case s.Number >= before || done.spent(s) || j.free < 2*s.Size+maxSegmentSize:
		case s.Shares == nil || done.unneeded(s)+s.Waste >= max(1, s.Size/4):
			return []*pb.Segment{s}, done
		// Only those of like size, so that no byte is copied often.
		case i > 0 && segments[i-1].Shares != nil && segments[i-1].Size <= 2*s.Size && segments[i-1].Size+s.Size <= j.segmentLimit()/2:
			return slices.Clone(segments[i-1 : i+1]), done
		}
	}
	return nil, nil
}

// unneeded is the bytes of a segment that are addressed only to cursors that are done with it.
func (p progress) unneeded(segment *pb.Segment) (size int64) {
	for _, share := range segment.Shares {
		if len(share.Cursors) > 0 && !slices.ContainsFunc(share.Cursors, func(cursor uint64) bool { return p.needs(cursor, segment) }) {
			size += share.Size
		}
	}
	return size
}

func (j *Journal) compact(ctx context.Context, inputs []*pb.Segment, done progress) error {
	// Damaged positions stay in the extents, to be counted when a reader misses them.
	output := &pb.Segment{Number: inputs[0].Number, Last: last(inputs[len(inputs)-1]), Extents: unite(inputs)}
	j.mu.Lock()
	for _, input := range inputs {
		// What is marked as waste from now on may be copied, and stays marked.
		output.Revision, output.Waste = max(output.Revision, input.Revision+1), output.Waste-input.Waste
	}
	j.mu.Unlock()
	file, err := j.fs.Open(compactionName, createFlags)
	if err != nil {
		return err
	}
	// Fails harmlessly once the file has its real name.
	defer func() { _ = j.fs.Remove(compactionName) }()
	err = newRewriter(file, output, j.merge).copy(ctx, j, inputs, done)
	worthwhile := len(inputs) > 1 || output.Size < inputs[0].Size*7/8
	if err == nil && worthwhile {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}

	j.writing.Lock()
	defer j.writing.Unlock()
	at := slices.Index(j.index.Segments, inputs[0])
	switch {
	case j.broken != nil:
		return j.broken
	case at < 0 || !slices.Contains(j.index.Segments, inputs[len(inputs)-1]): // released meanwhile
		return nil
	case !worthwhile:
		j.mu.Lock()
		defer j.mu.Unlock()
		inputs[0].Shares, inputs[0].Waste = output.Shares, inputs[0].Waste+output.Waste
		return nil
	}
	if err := j.fs.Rename(compactionName, segmentName(output)); err != nil {
		return err
	}
	if err := j.fail(j.fs.Sync()); err != nil {
		return err
	}
	j.mu.Lock()
	j.index.Segments = slices.Replace(j.index.Segments, at, at+len(inputs), output)
	j.usage.Bytes += output.Size
	for _, input := range inputs {
		j.usage.Bytes, output.Waste = j.usage.Bytes-input.Size, output.Waste+input.Waste
	}
	j.mu.Unlock()
	return j.remove(inputs)
}
