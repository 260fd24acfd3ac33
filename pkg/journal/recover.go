package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	pb "penstock/proto/penstock/journal/v1"
)

// recover brings the checkpoint's index up to what the folder holds.
func (j *Journal) recover() error {
	if j.index.Cursors == nil {
		j.index.Cursors = map[uint64]*pb.Cursor{}
	}
	names, err := j.fs.List()
	if err != nil {
		return err
	}
	var files []*pb.Segment
	for _, name := range names {
		if file := parseSegmentName(name); file != nil {
			files = append(files, file)
		} else if name == compactionName {
			j.report("deleting an unfinished compaction", j.fs.Remove(name))
		}
	}
	slices.SortFunc(files, func(a, b *pb.Segment) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(b.Revision, a.Revision))
	})
	previous := &pb.Segment{}
	for _, file := range files {
		wanted := !replaces(previous, file)
		if wanted {
			previous = file
			wanted, err = j.recoverFile(file)
		}
		if err == nil && !wanted { // a crash undid its deletion
			err = j.fs.Remove(segmentName(file))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", segmentName(file), err)
		}
	}
	j.noteMissing(names)
	return nil
}

// noteMissing looks for the two files whose loss leaves no hole in any cursor's positions.
func (j *Journal) noteMissing(names []string) {
	if j.replayFrom == 0 && len(j.index.Cursors) > 0 && !slices.Contains(names, checkpointName) {
		j.noteDamage(Damage{File: checkpointName})
	}
	if j.replayFrom > 0 && (len(j.index.Segments) == 0 || last(j.index.active()) < j.replayFrom) {
		j.noteDamage(Damage{File: segmentName(&pb.Segment{Number: j.replayFrom})})
	}
}

func (j *Journal) recoverFile(file *pb.Segment) (wanted bool, err error) {
	segments := j.index.Segments
	from, found := slices.BinarySearchFunc(segments, file.Number, func(s *pb.Segment, number uint64) int { return cmp.Compare(s.Number, number) })
	to := from
	for to < len(segments) && replaces(file, segments[to]) {
		to++
	}
	if last(file) < j.replayFrom && to == from {
		return found && segments[from].Revision == file.Revision, nil
	}
	s, err := openScanner(j.fs, segmentName(file), file.Number, os.O_RDWR)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, s.file.Close()) }()
	if file.Size, err = s.checkFormat(); err != nil {
		return false, err
	}
	// What was compacted since the checkpoint has the same positions, less some completed ones.
	file.Extents = unite(segments[from:to])
	if j.index.Segments = slices.Replace(segments, from, to, file); last(file) < j.replayFrom {
		return true, nil
	}
	return true, j.replaySegment(s, file)
}

// part is a frame that was found, and where.
type part struct {
	*pb.Commit
	start, end int64
}

// replaySegment takes in each commit, less its damaged parts. The last must be whole, since it may never have been synced.
func (j *Journal) replaySegment(s *scanner, segment *pb.Segment) error {
	size, lastCommit := segment.Size, fileHeaderSize
	segment.Size = fileHeaderSize
	var parts []part
	take := func() error {
		for _, p := range parts {
			j.quarantine(s, segment.Size, p.start-segment.Size)
			j.index.apply(p.Commit, p.end)
			if err := j.replay(p.Commit); err != nil {
				return err
			}
			lastCommit = p.start - p.Back
		}
		parts = nil
		return nil
	}
	for {
		p := part{Commit: &pb.Commit{}, start: s.offset}
		skipped, err := s.next(size, p.Commit)
		if errors.Is(err, io.EOF) {
			break
		}
		if p.start, p.end = p.start+skipped, s.offset; err == nil && len(parts) > 0 && p.start-p.Back != parts[0].start-parts[0].Back {
			err = take()
		}
		if parts = append(parts, p); err != nil {
			return err
		}
	}
	if isWhole(parts) {
		if err := take(); err != nil {
			return err
		}
	}
	if tail := j.keep(s, segment.Size, max(0, size-segment.Size)); tail > 0 {
		j.usage.Trimmed += tail
		j.log.Warn("trimmed an unfinished write from the journal", "segment", s.name, "bytes", tail)
	}
	return settle(s.file, max(fileHeaderSize, lastCommit), segment.Size)
}

func isWhole(parts []part) bool {
	for i, p := range parts {
		if i == 0 && p.Back != 0 || i > 0 && p.start != parts[i-1].end {
			return false
		}
	}
	return len(parts) > 0 && !parts[len(parts)-1].More
}

// settle cuts a segment off after its last commit, which counts as durable from here on. The commit is written
// again, because after a failed sync Linux keeps such pages in its cache and no longer means to store them.
func settle(file File, lastCommit, end int64) error {
	if err := file.Truncate(end); err != nil {
		return err
	}
	commit := io.NewSectionReader(file, lastCommit, end-lastCommit)
	if _, err := io.Copy(io.NewOffsetWriter(file, lastCommit), commit); err != nil && !diskIsFull(err) {
		return err
	}
	return file.Sync()
}
