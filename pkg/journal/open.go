package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"

	pb "penstock/proto/penstock/journal/v1"
)

const checkpointName = "checkpoint"

// Open recovers the journal in a folder, or starts one, under a new epoch.
// It reads the checkpoint and the segments written since, whatever the backlog.
func Open(o Options) (*Journal, error) {
	j, err := load(o)
	if err != nil {
		return nil, err
	}
	if err = j.roll(); diskIsFull(err) {
		j.report("starting a segment", err)
		err = j.resume(err)
	}
	if err != nil {
		if j.file != nil {
			_ = j.file.Close() // it holds no commit
		}
		return nil, fmt.Errorf("starting a journal segment: %w", err)
	}
	j.report("releasing space", j.release())
	return j, nil
}

func load(o Options) (*Journal, error) {
	j := &Journal{
		fs: o.FS, owner: o.Owner, merge: o.Merge, sift: o.Sift, now: o.Now, log: o.Log,
		epoch: 1<<52 + rand.Uint64N(1<<52), // exact as a Lua number, and always as long on the disk
		woken: make(chan struct{}, 1), crowded: make(chan struct{}, 1),
		index: index{&pb.Checkpoint{}},
		next:  &group{}, acks: map[uint64]*pb.Ack{},
		usage: Usage{MaxSize: o.MaxSize}, appended: func(uint64) {},
	}
	if j.now == nil {
		j.now = time.Now
	}
	// A killed process may leave a rename unsynced, and recovery deletes files on the strength of it.
	if err := j.fs.Sync(); err != nil {
		return nil, fmt.Errorf("syncing the journal's folder: %w", err)
	}
	if err := j.restore(); err != nil {
		return nil, fmt.Errorf("the journal's checkpoint: %w", err)
	}
	if err := j.recover(); err != nil {
		return nil, fmt.Errorf("recovering the journal: %w", err)
	}
	j.index.NextId = max(j.index.NextId, o.LeastID, FirstID)
	for _, segment := range j.index.Segments {
		j.usage.Bytes += segment.Size
	}
	return j, nil
}

// resume goes on in the last segment, on a disk that has no room for another.
func (j *Journal) resume(cause error) (err error) {
	if j.file != nil {
		return nil
	}
	if len(j.index.Segments) == 0 || j.index.active().Number < j.replayFrom || j.index.active().Revision > 0 {
		return cause
	}
	j.file, err = j.fs.Open(segmentName(j.index.active()), os.O_RDWR)
	j.fileSize = j.index.active().Size
	return err
}

// checkpoint needs an empty active segment. It writes its frame twice, in different blocks of the disk.
func (j *Journal) checkpoint() (err error) {
	const diskBlock = 4096
	checkpoint := &pb.Checkpoint{NextId: j.index.NextId, Cursors: j.index.Cursors, Segments: j.index.Segments}
	if j.owner != nil {
		if checkpoint.Notes, err = j.owner.Snapshot(); err != nil {
			return err
		}
	}
	content, err := appendFrame(fileHeader(), 0, fileHeaderSize, checkpoint)
	size := len(content)
	if err == nil {
		content = append(content, make([]byte, diskBlock-size%diskBlock)...)
		content, err = appendFrame(content, 0, int64(len(content)), checkpoint)
	}
	if err == nil {
		err = WriteFile(j.fs, checkpointName, content)
	}
	if err == nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.checkpointSize, j.replayFrom = int64(size), j.index.active().Number
	}
	return err
}

// restore reads the checkpoint. If there is none, or both copies are damaged, every segment is replayed.
func (j *Journal) restore() (err error) {
	s, err := openScanner(j.fs, checkpointName, 0, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer s.file.Close()
	size, err := s.checkFormat()
	if err != nil {
		return err
	}
	skipped, err := s.next(size, j.index.Checkpoint)
	if errors.Is(err, io.EOF) || err == nil && len(j.index.Segments) == 0 {
		j.quarantine(s, 0, max(1, size))
		return nil
	} else if err != nil {
		return err
	}
	j.quarantine(s, fileHeaderSize, skipped)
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
