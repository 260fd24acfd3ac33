package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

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
	// After this long with no commit, a spent active segment is released too.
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
}

// Usage gives the present figures.
func (j *Journal) Usage() Usage {
	j.mu.Lock()
	defer j.mu.Unlock()
	usage := j.usage
	usage.Segments, usage.Trimmed = len(j.index.Segments), j.trimmed
	return usage
}

// SetMaxSize changes the size limit.
func (j *Journal) SetMaxSize(size int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.usage.MaxSize = size
	j.wake()
}

// Room is how many more bytes may be appended, or an error that says why none.
// A writer whose refusal could stop the journal from draining has an allowance of a quarter more.
func (j *Journal) Room(allowance bool) (int64, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	room, free := j.usage.MaxSize-j.usage.Bytes, j.free-diskReserve
	if allowance {
		room, free = room+j.usage.MaxSize/4, free+diskReserve/4
	}
	switch {
	case j.broken != nil:
		return 0, j.broken
	case room <= 0:
		return 0, fmt.Errorf("%w at its limit of %s; try again when it has drained", ErrFull, humanize.IBytes(uint64(j.usage.MaxSize)))
	case free <= 0:
		j.wake() // to look at the disk again
		return 0, fmt.Errorf("%w: its disk has less than %s free; try again when there is space", ErrFull, humanize.IBytes(diskReserve))
	}
	return min(room, free), nil
}

// Run makes acks durable and releases space, until ctx ends or the disk fails.
func (j *Journal) Run(ctx context.Context) error {
	idle := time.NewTimer(idleDelay)
	defer idle.Stop()
	for {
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
		}
	}
}

func (j *Journal) upkeep(idle, flush bool) error {
	const worthReleasing = 16 << 10
	j.writing.Lock()
	defer j.writing.Unlock()
	err := j.broken
	if flush {
		err = errors.Join(err, j.commit())
	} else {
		j.wake()
	}
	active := j.index.active()
	if err == nil && (j.activeIsFull() || idle && active.Size > max(worthReleasing, j.checkpointSize) && j.index.spent()(active)) {
		err = j.roll()
	}
	return errors.Join(err, j.release())
}

// activeIsFull keeps segments to a small share of the limit, so that a full journal makes room as it drains.
func (j *Journal) activeIsFull() bool {
	active := j.index.active()
	return active.Size >= min(maxSegmentSize, j.Usage().MaxSize/16) || active.Entries >= maxSegmentEntries
}

// roll starts a new segment and writes the checkpoint that stands for all before it.
func (j *Journal) roll() error {
	segment := &pb.Segment{Number: 1, Size: fileHeaderSize}
	if len(j.index.Segments) > 0 {
		segment.Number = j.index.active().Number + 1
	}
	file, err := j.fs.Open(segmentName(segment.Number), os.O_CREATE|os.O_TRUNC)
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
	j.index.Segments = append(j.index.Segments, segment)
	j.usage.Bytes += segment.Size
	j.index.retire(j.epoch)
	j.mu.Unlock()
	return errors.Join(err, j.checkpoint())
}

// release deletes the segments that no cursor and no replay needs.
func (j *Journal) release() error {
	spent := j.index.spent()
	var gone []*pb.Segment
	j.mu.Lock()
	j.index.Segments = slices.DeleteFunc(j.index.Segments, func(segment *pb.Segment) bool {
		if segment.Number >= j.replayFrom || !spent(segment) {
			return false
		}
		gone, j.usage.Bytes = append(gone, segment), j.usage.Bytes-segment.Size
		return true
	})
	j.mu.Unlock()
	var failed error
	for _, segment := range gone {
		if err := j.fs.Remove(segmentName(segment.Number)); !errors.Is(err, fs.ErrNotExist) {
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
	err := errors.Join(j.broken, j.commit())
	if err == nil {
		err = errors.Join(j.roll(), j.release())
	}
	_ = j.fail(fs.ErrClosed)
	return errors.Join(err, j.file.Close())
}
