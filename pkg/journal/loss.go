package journal

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	pb "penstock/proto/penstock/journal/v1"
)

// keptDamage bounds the list, should a whole disk rot.
const keptDamage = 1000

// Troubles is what has gone wrong since the journal was opened.
type Troubles struct {
	Losses []Loss
	Damage []Damage
}

// Loss is the entries that were dropped for one cursor and reason.
type Loss struct {
	Cursor, Count uint64
	Reason        string
	Latest        time.Time
}

// Damage is bytes of a file that cannot be read. With no Size, the file is missing.
type Damage struct {
	File         string
	Offset, Size int64
}

func (d Damage) String() string {
	if d.Size == 0 {
		return d.File + " is missing"
	}
	return fmt.Sprintf("%s: %s at offset %d cannot be read", d.File, english.Plural(int(d.Size), "byte", ""), d.Offset)
}

// Troubles gives a copy of the record so far.
func (j *Journal) Troubles() Troubles {
	j.mu.Lock()
	defer j.mu.Unlock()
	return Troubles{slices.Clone(j.troubles.Losses), slices.Clone(j.troubles.Damage)}
}

// Drop gives up on a cursor's open positions from first up to end, durably, and says how many there were.
func (j *Journal) Drop(cursor, first, end uint64, reason string) (count uint64, err error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	return j.drop(cursor, first, end, reason), j.flush()
}

// drop takes effect with the next commit. It needs the writing lock, so that no ack is on its way to the disk.
func (j *Journal) drop(cursor, first, end uint64, reason string) (count uint64) {
	ack := &pb.Ack{Epochs: map[uint64]*pb.Progress{}}
	j.mu.Lock()
	c := j.index.Cursors[cursor]
	first, _ = completed(c, j.acks[cursor]).Gap(first)
	for _, span := range c.GetSpans() {
		progress, from, to := mergeProgress(span.Progress, j.acks[cursor].GetEpochs()[span.Epoch]), max(first, span.First), min(end, span.End)
		if from >= to {
			continue
		}
		lost := Ranges(progress.Done).Missing(from, to)
		ack.Epochs[span.Epoch] = &pb.Progress{Done: Ranges{from, to}, Dropped: progress.Dropped + lost}
		count += lost
	}
	if count == 0 {
		j.mu.Unlock()
		return 0
	}
	j.acks[cursor] = Merge(j.acks[cursor], ack)
	losses := &j.troubles.Losses
	i := slices.IndexFunc(*losses, func(l Loss) bool { return l.Cursor == cursor && l.Reason == reason })
	if i < 0 {
		i, *losses = len(*losses), append(*losses, Loss{Cursor: cursor, Reason: reason})
	}
	(*losses)[i].Count, (*losses)[i].Latest = (*losses)[i].Count+count, j.now()
	j.mu.Unlock()

	j.log.Warn("dropped points", "store", cursor, "count", count, "reason", reason, "first_position", first, "end_position", end,
		j.describe(cursor, first, "from", first-1, "after"), j.describe(cursor, end-1, "to", end, "before"))
	return count
}

// describe gives the id and time of the entry at one end of a loss or, if that cannot be read, of its neighbour.
func (j *Journal) describe(cursor, position uint64, key string, neighbour uint64, neighbourKey string) slog.Attr {
	reader := j.Reader(cursor)
	defer reader.Close()
	found, _ := reader.Find(position)
	if found.Record == nil {
		position, key = neighbour, neighbourKey
		if found, _ = reader.Find(position); found.Record == nil {
			return slog.Attr{}
		}
	}
	return slog.Group(key, "saf_id", IDsOf(found.Record).At(position-found.Position), "accepted", time.Unix(0, found.TimeNs))
}

// quarantine notes damage, and keeps a copy of its bytes.
func (j *Journal) quarantine(s *scanner, offset, size int64) {
	if size > 0 && j.noteDamage(Damage{s.name, offset, size}) {
		j.keep(s, offset, size)
	}
}

// noteDamage lists and logs damage, and reports whether it is new.
func (j *Journal) noteDamage(damage Damage) bool {
	j.mu.Lock()
	known := slices.Contains(j.troubles.Damage, damage)
	if !known && len(j.troubles.Damage) < keptDamage {
		j.troubles.Damage = append(j.troubles.Damage, damage)
	}
	j.mu.Unlock()
	if !known {
		j.log.Warn("the journal is damaged", "damage", damage.String())
	}
	return !known
}

// keep copies bytes that are no commit to a file of their own, unless they are blank. It gives their number, less padding.
func (j *Journal) keep(s *scanner, offset, size int64) int64 {
	content := make([]byte, size)
	n, _ := s.file.ReadAt(content, offset) // whatever can still be read
	if len(bytes.Trim(content[:n], "\x00"+padding)) > 0 {
		name := fmt.Sprintf("%s-%d.quarantine", strings.TrimSuffix(s.name, segmentSuffix), offset)
		j.log.Warn("kept unreadable bytes of the journal", "file", name, "bytes", n)
		j.report("keeping unreadable bytes", WriteFile(j.fs, name, content[:n]))
	}
	return int64(len(bytes.Trim(content, padding)))
}
