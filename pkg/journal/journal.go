// Package journal is a durable log of records, each kept until every cursor
// that it is addressed to has acknowledged it. It knows nothing of what a
// record holds.
//
// A record's entries have ids, which are the same for all cursors, and for each
// cursor positions, which count that cursor's entries alone. Acks are ranges of
// positions, so they stay small and are counted without reading the disk.
package journal

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"penstock/pkg/wake"
	pb "penstock/proto/penstock/journal/v1"
)

// ErrBroken is wrapped by every write after a failed sync: what the disk holds is unknown until a restart reads it.
var ErrBroken = errors.New("the journal's disk failed")

// Owner keeps state that must agree with the records after a crash.
type Owner interface {
	// Replay is given the last snapshot's notes, then each later commit.
	Replay(*pb.Commit) error
	// Snapshot gives notes that stand for all commits so far.
	Snapshot() ([][]byte, error)
}

// Options configure a journal.
type Options struct {
	FS      FS
	MaxSize int64
	// Owner may be nil.
	Owner Owner
	// Merge, unless nil, lets compaction join small records. It gives one payload for as many of the leading records as it likes.
	Merge func([]*pb.Record) (payload []byte, count int)
	// Sift, unless nil, lets compaction take from a record's payload what the owner no longer needs, and says whether any is left.
	// Ids and positions stay as they are.
	Sift func(*pb.Record) bool
	// LeastID is where ids go on from, unless they are past it.
	LeastID uint64
	// Now, unless nil, is the wall clock. It only labels records.
	Now func() time.Time
	Log *slog.Logger
}

// Entry is what one Append adds, all or nothing.
type Entry struct {
	// Records need Count, Cursors and Payload. The journal fills in the rest.
	Records []*pb.Record
	Note    []byte
	// Synced, if set, runs once the entry is durable and before the next Snapshot.
	Synced func()
}

// Journal is safe for concurrent use.
type Journal struct {
	fs      FS
	owner   Owner
	merge   func([]*pb.Record) ([]byte, int)
	sift    func(*pb.Record) bool
	now     func() time.Time
	log     *slog.Logger
	epoch   uint64
	woken   chan struct{}
	crowded chan struct{} // tells compaction not to wait

	// writing is held across disk writes, and is taken before mu.
	writing        sync.Mutex
	file           File // the active segment
	fileSize       int64
	frame          []byte
	checkpointSize int64

	mu         sync.Mutex
	index      index  // changed under both locks, like replayFrom
	replayFrom uint64 // the first segment that the stored checkpoint does not cover
	dropOldest bool
	troubles   Troubles
	failure    string // the last that was logged
	next       *group
	acks       map[uint64]*pb.Ack // not yet in a commit
	usage      Usage
	free       int64
	broken     error
	appended   func(cursor uint64)
}

// group is the entries that will share a sync.
type group struct {
	entries []Entry
	written bool
	err     error
}

// Epoch is the random number of this opening of the journal.
func (j *Journal) Epoch() uint64 { return j.epoch }

// NextID is the id that the next entry will get.
func (j *Journal) NextID() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.index.NextId
}

// Notify sets the function that is told, without blocking, when a cursor has new records.
func (j *Journal) Notify(appended func(cursor uint64)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.appended = appended
}

// Append returns once the entry is durable. Calls that arrive during a sync
// share the next one. It does not enforce the size limit: ask Room first.
func (j *Journal) Append(entry Entry) error {
	j.mu.Lock()
	g := j.next
	g.entries = append(g.entries, entry)
	j.mu.Unlock()

	j.writing.Lock()
	defer j.writing.Unlock()
	if g.written {
		return g.err
	}
	if j.makeRoom() {
		defer func() { j.report("releasing space", j.release()) }()
	}
	return j.commit()
}

// Flush makes every ack so far durable. On a disk with no space left they count
// at once and are written later, or the journal could never drain.
func (j *Journal) Flush() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	return j.flush()
}

func (j *Journal) flush() error {
	if err := j.commit(); !diskIsFull(err) {
		return err
	}
	return nil
}

// commit writes the next group with the waiting acks.
func (j *Journal) commit() error {
	j.mu.Lock()
	g, commit := j.next, &pb.Commit{Acks: j.acks}
	if len(g.entries)+len(j.acks) == 0 {
		j.mu.Unlock()
		return nil
	}
	j.next, j.acks = &group{}, map[uint64]*pb.Ack{}
	g.written, g.err = true, j.broken
	j.mu.Unlock()

	if g.err == nil && deleted(j.file) {
		g.err = j.replaceActive()
	}
	j.number(g.entries, commit)
	var end int64
	if g.err == nil {
		end, g.err = j.write(commit)
	}
	if g.err != nil {
		j.postpone(commit.Acks, diskIsFull(g.err))
		return g.err
	}
	appended := j.publish(commit, end)
	for _, entry := range g.entries {
		if entry.Synced != nil {
			entry.Synced()
		}
	}
	// Last, because Go runs the goroutine woken last first, and points should be on their way before the answer.
	for _, record := range commit.Records {
		for _, cursor := range record.Cursors {
			appended(cursor)
		}
	}
	if j.activeIsFull() {
		j.report("starting a segment", j.roll())
	}
	return nil
}

// postpone leaves acks for the next commit.
func (j *Journal) postpone(acks map[uint64]*pb.Ack, diskFull bool) {
	for cursor, ack := range acks {
		j.Acknowledge(cursor, ack)
	}
	if diskFull {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.index.acknowledge(acks)
	}
}

// number adds the entries to the commit, giving their records ids and positions.
func (j *Journal) number(entries []Entry, commit *pb.Commit) {
	id, now := j.index.NextId, j.now().UnixNano()
	added := map[uint64]uint64{}
	for _, entry := range entries {
		for _, record := range entry.Records {
			record.Epoch, record.FirstId, record.TimeNs = j.epoch, id, now
			record.Positions = make([]uint64, len(record.Cursors))
			for i, cursor := range record.Cursors {
				record.Positions[i] = j.index.Cursors[cursor].GetAccepted() + added[cursor]
				added[cursor] += record.Count
			}
			id += record.Count
		}
		commit.Records = append(commit.Records, entry.Records...)
		if len(entry.Note) > 0 {
			commit.Notes = append(commit.Notes, entry.Note)
		}
	}
}

// write syncs a commit to the active segment and gives the offset of its end.
// Each is synced before the next is written, so only the last can be torn.
func (j *Journal) write(commit *pb.Commit) (end int64, err error) {
	const smallCommit, leastPadding, mostPadding = 8 << 10, 32 << 10, 256 << 10
	segment := j.index.active()
	frame, err := appendCommit(j.frame[:0], segment.Number, segment.Size, commit)
	if err != nil {
		return 0, err
	}
	end = segment.Size + int64(len(frame))
	if end > j.fileSize && len(frame) < smallCommit && len(commit.Records) > 0 {
		// A sync that does not grow the file is much quicker, so small commits write padding ahead.
		frame = append(frame, bytes.Repeat([]byte(padding), int(min(max(end, leastPadding), mostPadding)))...)
	}
	if cap(frame) <= 4*mostPadding {
		j.frame = frame
	}
	if _, err := j.file.WriteAt(frame, segment.Size); err != nil {
		if diskIsFull(err) {
			err = fmt.Errorf("%w: %w; try again when there is space", ErrFull, err)
		}
		// Synced, or a power cut could bring back what was refused.
		return 0, errors.Join(fmt.Errorf("writing the journal: %w", err), j.trim(), j.fail(j.file.Sync()))
	}
	j.fileSize = max(j.fileSize, segment.Size+int64(len(frame)))
	return end, j.fail(j.file.Sync())
}

// trim cuts the active segment back to its last commit.
func (j *Journal) trim() error {
	j.fileSize = j.index.active().Size
	return j.fail(j.file.Truncate(j.fileSize))
}

// fail breaks the journal if err is set.
func (j *Journal) fail(err error) error {
	if err == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.broken = fmt.Errorf("%w: %w", ErrBroken, err)
	j.wake()
	return j.broken
}

// publish shows a durable commit to readers, and gives the function that tells them.
func (j *Journal) publish(commit *pb.Commit, end int64) (appended func(cursor uint64)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	grown := end - j.index.active().Size
	j.usage.Bytes, j.usage.Written, j.free = j.usage.Bytes+grown, j.usage.Written+grown, j.free-grown
	j.index.apply(commit, end)
	j.wake()
	return j.appended
}

func (j *Journal) wake() { wake.Signal(j.woken) }

// report logs the failure of a step that will be tried again, unless it is the same as the last.
func (j *Journal) report(step string, err error) {
	if err == nil {
		return
	}
	j.mu.Lock()
	repeated := j.failure == err.Error()
	j.failure = err.Error()
	j.mu.Unlock()
	if !repeated {
		j.log.Error("the journal failed at "+step, "error", err)
	}
}
