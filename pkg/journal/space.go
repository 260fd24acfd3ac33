package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"penstock/pkg/wake"
	pb "penstock/proto/penstock/journal/v1"
)

const (
	// A restart replays one segment, so these bound its time.
	maxSegmentSize    = 16 << 20
	maxSegmentEntries = 16 << 20

	// diskReserve is left free, so that a journal on a full disk can still record acks and drain.
	diskReserve = 64 << 20

	// Acks wait this long for a commit to ride on.
	upkeepDelay = 100 * time.Millisecond
	// After this long with no commit, the active segment is sealed, so that it can be released or compacted.
	idleDelay = 1500 * time.Millisecond
)

// ErrFull is wrapped by the error that says why a journal has no room. Trying again later may succeed.
var ErrFull = errors.New("the journal is full")

// Usage describes a journal's space.
type Usage struct {
	Bytes, MaxSize int64
	Segments       int
	// Written is the bytes committed since the journal was opened.
	Written int64
	// Trimmed is the bytes of an unfinished write that opening cut off.
	Trimmed int64
	// Waste is the part of Bytes that the owner would sift out.
	Waste int64
}

// Usage gives the present figures.
func (j *Journal) Usage() Usage {
	j.mu.Lock()
	defer j.mu.Unlock()
	usage := j.usage
	usage.Segments = len(j.index.Segments)
	for _, segment := range j.index.Segments {
		usage.Waste += min(segment.Waste, segment.Size)
	}
	return usage
}

// SetLimit changes the size limit, and whether a full journal makes room by dropping its oldest entries.
func (j *Journal) SetLimit(size int64, dropOldest bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.usage.MaxSize, j.dropOldest = size, dropOldest
	j.wake()
}

// room is what is left below the limit and on the disk. It needs mu.
func (j *Journal) room() (limit, disk int64) {
	return j.usage.MaxSize - j.usage.Bytes, j.free - diskReserve
}

// Room is how many more bytes may be appended, or an error that says why none.
// A writer whose refusal could stop the journal from draining has an allowance of a quarter more.
func (j *Journal) Room(allowance bool) (int64, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	room, free := j.room()
	if allowance {
		room, free = room+j.usage.MaxSize/4, free+diskReserve/4
	}
	switch {
	case j.broken != nil:
		return 0, j.broken
	case j.dropOldest && j.oldest() != nil:
		return j.segmentLimit(), nil
	case room <= 0:
		return 0, fmt.Errorf("%w at its limit of %s; try again when it has drained", ErrFull, humanize.IBytes(uint64(j.usage.MaxSize)))
	case free <= 0:
		j.wake() // to look at the disk again
		return 0, fmt.Errorf("%w: its disk has less than %s free; try again when there is space", ErrFull, humanize.IBytes(diskReserve))
	}
	return min(room, free), nil
}

// oldest gives the segments that must go to make room: none if there is room, or if losing them all would make none. It needs mu.
func (j *Journal) oldest() []*pb.Segment {
	room := min(j.room())
	for i, segment := range j.index.Segments {
		if room > 0 || segment.Number >= j.replayFrom {
			break
		}
		if room += segment.Size; room > 0 {
			return j.index.Segments[:i+1]
		}
	}
	return nil
}

// makeRoom gives up on the oldest segments with the next commit, if the journal is full and set to.
func (j *Journal) makeRoom() (needed bool) {
	var oldest []*pb.Segment
	j.mu.Lock()
	if j.dropOldest {
		oldest = j.oldest()
	}
	j.mu.Unlock()
	ends := map[uint64]uint64{}
	for _, segment := range oldest {
		for cursor, extent := range segment.Extents {
			ends[cursor] = extent.End
		}
	}
	for cursor, end := range ends {
		j.drop(cursor, 0, end, "the journal was full, and when_full is drop_oldest")
	}
	return oldest != nil
}

// Run makes acks durable, releases space and compacts the backlog, until ctx ends or the disk fails.
func (j *Journal) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var compacting sync.WaitGroup
	compacting.Go(func() { j.compactDue(ctx) })
	defer compacting.Wait()
	defer stop()

	idle := time.NewTimer(idleDelay)
	defer idle.Stop()
	for ctx.Err() == nil {
		isIdle, written := false, j.Usage().Written
		select {
		case <-ctx.Done():
			return nil
		case <-idle.C:
			isIdle = true
		case <-j.woken:
			time.Sleep(upkeepDelay)
			idle.Reset(idleDelay)
		}
		// While commits keep coming, acks ride on them: a sync of their own would hold up a push.
		if err := j.upkeep(isIdle, j.Usage().Written == written); errors.Is(err, ErrBroken) {
			return err
		} else if err != nil {
			j.report("releasing space", err)
			idle.Reset(idleDelay)
		}
	}
	return nil
}

func (j *Journal) upkeep(idle, flush bool) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	err := j.broken
	if flush {
		err = errors.Join(err, j.flush())
	} else {
		j.wake()
	}
	if err == nil && (j.activeIsFull() || j.replayFrom < j.index.active().Number || idle && j.activeIsWorthSealing()) {
		err = j.roll()
	}
	err = errors.Join(err, j.release())
	if j.isCrowded() {
		wake.Signal(j.crowded)
	}
	return err
}

func (j *Journal) isCrowded() bool {
	usage := j.Usage()
	return usage.Bytes > usage.MaxSize/2
}

// segmentLimit keeps segments to a small share of the limit, so that a full journal makes room as it drains. It needs mu.
func (j *Journal) segmentLimit() int64 { return min(maxSegmentSize, j.usage.MaxSize/16) }

func (j *Journal) activeIsFull() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	active := j.index.active()
	return active.Size >= j.segmentLimit() || active.Entries >= maxSegmentEntries
}

// activeIsWorthSealing weighs what that could free against the checkpoint that it takes.
func (j *Journal) activeIsWorthSealing() bool {
	active, cost := j.index.active(), max(16<<10, j.checkpointSize)
	return active.Size > 4*cost || active.Size > cost && j.index.progress().spent(active)
}

// roll starts a new segment, unless the active one is empty, and writes the checkpoint that stands for all before it.
func (j *Journal) roll() error {
	if j.file == nil || j.index.active().Size > fileHeaderSize {
		if err := j.startSegment(); err != nil {
			return err
		}
	}
	return j.checkpoint()
}

// replaceActive goes on in a new segment, after someone has deleted the active one.
func (j *Journal) replaceActive() error {
	j.noteDamage(Damage{File: segmentName(j.index.active())})
	if err := j.startSegment(); err != nil {
		return fmt.Errorf("replacing a deleted segment of the journal: %w", err)
	}
	j.report("starting a segment", j.checkpoint())
	return nil
}

func (j *Journal) startSegment() error {
	segment := &pb.Segment{Number: max(1, j.replayFrom), Size: fileHeaderSize}
	if len(j.index.Segments) > 0 {
		segment.Number = max(segment.Number, last(j.index.active())+1)
	}
	file, err := j.fs.Open(segmentName(segment), createFlags)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(fileHeader(), 0)
	if err := errors.Join(err, file.Sync(), j.fs.Sync()); err != nil {
		return errors.Join(err, file.Close())
	}
	if j.file != nil {
		err = errors.Join(j.trim(), j.file.Close())
	}
	j.file, j.fileSize = file, segment.Size
	j.mu.Lock()
	defer j.mu.Unlock()
	j.index.Segments = append(j.index.Segments, segment)
	j.usage.Bytes += segment.Size
	j.index.retire(j.epoch)
	return err
}

// release deletes the segments that no cursor and no replay needs.
func (j *Journal) release() error {
	done := j.index.progress()
	var gone []*pb.Segment
	j.mu.Lock()
	j.index.Segments = slices.DeleteFunc(j.index.Segments, func(segment *pb.Segment) bool {
		if segment.Number >= j.replayFrom || !done.spent(segment) {
			return false
		}
		gone, j.usage.Bytes = append(gone, segment), j.usage.Bytes-segment.Size
		return true
	})
	j.mu.Unlock()
	return j.remove(gone)
}

// remove deletes segments that have left the index, and looks at the disk again.
func (j *Journal) remove(segments []*pb.Segment) (failed error) {
	for _, segment := range segments {
		if err := j.fs.Remove(segmentName(segment)); !errors.Is(err, fs.ErrNotExist) {
			failed = errors.Join(failed, err)
		}
	}
	free, err := j.fs.Free()
	if err == nil {
		j.mu.Lock()
		j.free = free
		j.mu.Unlock()
	}
	return errors.Join(failed, err)
}

// Close makes all acks durable and leaves nothing to replay. Run must have returned.
func (j *Journal) Close() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	err := errors.Join(j.broken, j.flush())
	if err == nil {
		if err = errors.Join(j.roll(), j.release()); diskIsFull(err) {
			j.report("closing", err) // the next start has more to replay
			err = nil
		}
	}
	_ = j.fail(fs.ErrClosed)
	return errors.Join(err, j.file.Close())
}
