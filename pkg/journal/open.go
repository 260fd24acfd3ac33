package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"

	pb "penstock/proto/penstock/journal/v1"
)

const (
	checkpointName = "checkpoint"
	segmentPattern = "%016x.seg"
)

func segmentName(number uint64) string { return fmt.Sprintf(segmentPattern, number) }

// Open recovers the journal in a folder, or starts one, under a new epoch.
// It reads the checkpoint and the segments written since, whatever the backlog.
func Open(o Options) (*Journal, error) {
	j := &Journal{
		fs: o.FS, owner: o.Owner, log: o.Log,
		epoch: 1<<32 + rand.Uint64N(1<<53-1<<32), // exact as a Lua number
		woken: make(chan struct{}, 1),
		index: index{&pb.Checkpoint{NextId: FirstID}},
		next:  &group{}, acks: map[uint64]*pb.Ack{},
		usage: Usage{MaxSize: o.MaxSize}, appended: func(uint64) {},
	}
	if err := j.restore(); err != nil {
		return nil, fmt.Errorf("reading the journal's checkpoint: %w", err)
	}
	if err := j.recover(); err != nil {
		return nil, fmt.Errorf("recovering the journal: %w", err)
	}
	for _, segment := range j.index.Segments {
		j.usage.Bytes += segment.Size
	}
	if err := j.roll(); err != nil {
		return nil, fmt.Errorf("starting a journal segment: %w", err)
	}
	j.report("releasing space", j.release())
	return j, nil
}

func (j *Journal) checkpoint() (err error) {
	checkpoint := &pb.Checkpoint{NextId: j.index.NextId, Cursors: j.index.Cursors, Segments: j.index.Segments}
	if j.owner != nil {
		if checkpoint.Notes, err = j.owner.Snapshot(); err != nil {
			return err
		}
	}
	content, err := appendFrame(fileHeader(), 0, fileHeaderSize, checkpoint)
	if err == nil {
		err = WriteFile(j.fs, checkpointName, content)
	}
	if err == nil {
		j.checkpointSize, j.replayFrom = int64(len(content)), j.index.active().Number
	}
	return err
}

func (j *Journal) restore() error {
	s, err := openScanner(j.fs, checkpointName, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	size, err := s.file.Size()
	if err == nil {
		_, err = s.next(size, j.index.Checkpoint)
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("it is damaged")
	}
	if err := errors.Join(err, s.file.Close()); err != nil {
		return err
	}
	notes := j.index.Notes
	j.replayFrom = j.index.active().Number
	j.index.Notes, j.index.Segments = nil, j.index.Segments[:len(j.index.Segments)-1]
	return j.replay(&pb.Commit{Notes: notes})
}

func (j *Journal) replay(commit *pb.Commit) error {
	if j.owner == nil {
		return nil
	}
	return j.owner.Replay(commit)
}

// recover replays the segments that the checkpoint does not cover.
func (j *Journal) recover() error {
	if j.index.Cursors == nil {
		j.index.Cursors = map[uint64]*pb.Cursor{}
	}
	names, err := j.fs.List()
	if err != nil {
		return err
	}
	slices.Sort(names)
	known := map[uint64]bool{}
	for _, segment := range j.index.Segments {
		known[segment.Number] = true
	}
	for _, name := range names {
		var number uint64
		if _, err := fmt.Sscanf(name, segmentPattern, &number); err != nil || name != segmentName(number) {
			continue
		}
		if number >= j.replayFrom {
			err = j.recoverSegment(number)
		} else if !known[number] { // released, but a crash undid the deletion
			err = j.fs.Remove(name)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (j *Journal) recoverSegment(number uint64) (err error) {
	s, err := openScanner(j.fs, segmentName(number), number)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.file.Close()) }()
	size, err := s.file.Size()
	if err != nil {
		return err
	}
	segment := &pb.Segment{Number: number, Size: min(size, fileHeaderSize)}
	j.index.Segments = append(j.index.Segments, segment)
	for {
		var commit pb.Commit
		skipped, err := s.next(size, &commit)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		j.quarantine(s, segment.Size, skipped)
		j.index.apply(&commit, s.offset)
		if err := j.replay(&commit); err != nil {
			return err
		}
	}
	if tail := j.quarantine(s, segment.Size, size-segment.Size); tail > 0 {
		j.trimmed += tail
		j.log.Warn("trimmed an unfinished write from the journal", "segment", segmentName(number), "bytes", tail)
	}
	// A killed process leaves its last write unsynced, and from here on it counts as durable.
	return errors.Join(s.file.Truncate(segment.Size), s.file.Sync())
}

// quarantine keeps a copy of bytes that are no commit, unless they are blank. It gives their number, less padding.
func (j *Journal) quarantine(s *scanner, offset, length int64) int64 {
	if length == 0 {
		return 0
	}
	content := make([]byte, length)
	n, _ := s.file.ReadAt(content, offset) // whatever can still be read
	if len(bytes.Trim(content[:n], "\x00"+padding)) > 0 {
		name := fmt.Sprintf("%016x-%d.quarantine", s.number, offset)
		j.log.Warn("kept unreadable bytes of the journal", "file", name, "bytes", n)
		j.report("keeping unreadable bytes", WriteFile(j.fs, name, content[:n]))
	}
	return int64(len(bytes.Trim(content, padding)))
}
