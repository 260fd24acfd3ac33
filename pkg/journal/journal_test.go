package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"penstock/pkg/journal"
	pb "penstock/proto/penstock/journal/v1"
)

const kafka, archive = 1, 2

type fataler interface {
	Helper()
	Fatal(...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t fataler, fs journal.FS, maxSize int64) *journal.Journal {
	t.Helper()
	j, err := journal.Open(journal.Options{FS: fs, MaxSize: maxSize, Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	return j
}

func entry(payload string, cursors ...uint64) journal.Entry {
	return journal.Entry{Records: []*pb.Record{{Count: 1, Cursors: cursors, Payload: []byte(payload)}}}
}

// queued gives the records that a cursor has yet to acknowledge.
func queued(t fataler, j *journal.Journal, cursor uint64) (records []journal.Found) {
	t.Helper()
	reader, done := j.Reader(cursor), j.Completed(cursor, nil)
	defer reader.Close()
	for position := uint64(0); ; {
		position, _ = done.Gap(position)
		found, err := reader.Find(position)
		if errors.Is(err, io.EOF) {
			return records
		}
		check(t, err)
		if position = found.Position; found.Record != nil {
			records, position = append(records, found), found.End()
		}
	}
}

func payloads(records []journal.Found) (list []string) {
	for _, record := range records {
		list = append(list, string(record.Payload))
	}
	return list
}

func acknowledge(t fataler, j *journal.Journal, cursor uint64, records ...journal.Found) {
	t.Helper()
	for _, r := range records {
		j.Acknowledge(cursor, &pb.Ack{Epochs: map[uint64]*pb.Progress{r.Epoch: {Done: []uint64{r.Position, r.End()}}}})
	}
	check(t, j.Flush())
}

func segments(t *testing.T, dir string) []string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, "*.seg"))
	check(t, err)
	return names
}

// watchedFS runs a function in place of each file's sync.
type watchedFS struct {
	journal.FS
	sync func() error
}

type watchedFile struct {
	journal.File
	sync func() error
}

func (fs watchedFS) Open(name string, flags int) (journal.File, error) {
	file, err := fs.FS.Open(name, flags)
	return watchedFile{file, fs.sync}, err
}

func (watchedFS) Sync() error     { return nil }
func (f watchedFile) Sync() error { return f.sync() }

func unsynced(dir string) journal.FS {
	return watchedFS{journal.Dir(dir), func() error { return nil }}
}

func TestAgreesWithAListThroughRestartsAndKills(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		fs := unsynced(t.TempDir())
		j := open(rt, fs, 16<<10)
		want, accepted, lastID := map[uint64][]string{}, map[uint64]uint64{}, uint64(0)
		cursor := rapid.Uint64Range(1, 3)
		rt.Repeat(map[string]func(*rapid.T){
			"append": func(rt *rapid.T) {
				e := entry(fmt.Sprint(lastID, strings.Repeat("x", rapid.IntRange(0, 600).Draw(rt, "size"))),
					rapid.SliceOfDistinct(cursor, rapid.ID).Draw(rt, "cursors")...)
				check(rt, j.Append(e))
				record := e.Records[0]
				if record.FirstId <= lastID || record.FirstId < journal.FirstID {
					rt.Fatalf("id %d follows %d", record.FirstId, lastID)
				}
				lastID = record.FirstId
				for _, c := range record.Cursors {
					want[c] = append(want[c], string(record.Payload))
					accepted[c]++
				}
			},
			"ack": func(rt *rapid.T) {
				c := cursor.Draw(rt, "cursor")
				from := rapid.IntRange(0, len(want[c])).Draw(rt, "from")
				to := rapid.IntRange(from, len(want[c])).Draw(rt, "to")
				acknowledge(rt, j, c, queued(rt, j, c)[from:to]...)
				want[c] = slices.Delete(want[c], from, to)
			},
			"restart": func(rt *rapid.T) {
				check(rt, j.Close())
				j = open(rt, fs, 16<<10)
			},
			"kill": func(rt *rapid.T) { j = open(rt, fs, 16<<10) },
			"": func(rt *rapid.T) {
				for c, list := range want {
					if got := payloads(queued(rt, j, c)); !slices.Equal(got, list) {
						rt.Fatalf("cursor %d holds %q, want %q", c, got, list)
					}
					left := uint64(len(list))
					if got := j.Ledger(c); got != (journal.Ledger{Accepted: accepted[c], Queued: left, Delivered: accepted[c] - left}) {
						rt.Fatalf("cursor %d: ledger %+v with %d of %d queued", c, got, left, accepted[c])
					}
				}
			},
		})
		check(rt, j.Close())
	})
}

func TestTrimsAnUnfinishedWrite(t *testing.T) {
	noise := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, tail := range map[string]func(segment []byte) []byte{
		"half a block":    func(segment []byte) []byte { return segment[12:30] },
		"a repeated past": func(segment []byte) []byte { return segment[12:] },
		"zeros":           func([]byte) []byte { return make([]byte, 5000) },
		"noise":           func([]byte) []byte { return noise },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			j := open(t, unsynced(dir), 1<<30)
			var want []string
			for i := range 1000 {
				want = append(want, fmt.Sprint("point ", i))
				check(t, j.Append(entry(want[i], kafka)))
			}
			file := segments(t, dir)[0]
			content, err := os.ReadFile(file)
			check(t, err)
			content = content[:j.Usage().Bytes]
			extra := tail(content)
			check(t, os.WriteFile(file, slices.Concat(content, extra), 0o600))

			j = open(t, unsynced(dir), 1<<30)
			check(t, j.Append(entry("new", kafka)))
			if got := payloads(queued(t, j, kafka)); !slices.Equal(got, append(want, "new")) {
				t.Errorf("%d records came back, want 1001", len(got))
			}
			if got := j.Usage().Trimmed; got != int64(len(extra)) {
				t.Errorf("reports %d trimmed bytes, want %d", got, len(extra))
			}
			check(t, j.Close())
		})
	}
}

func TestACrashBetweenWritesReportsNothing(t *testing.T) {
	dir := t.TempDir()
	check(t, open(t, unsynced(dir), 1<<30).Append(entry("point", kafka)))
	j := open(t, unsynced(dir), 1<<30)
	if got := j.Usage().Trimmed; got != 0 {
		t.Errorf("reports %d trimmed bytes", got)
	}
	check(t, j.Close())
}

func TestAReaderFindsAnyPositionOfALargeSegment(t *testing.T) {
	j, random := open(t, unsynced(t.TempDir()), 1<<30), rand.New(rand.NewPCG(1, 2))
	var want []string
	for i := range 2000 {
		payload, cursor := fmt.Sprint(i, strings.Repeat(" ", random.IntN(1<<random.IntN(15)))), uint64(kafka+1)
		if i < 500 || random.IntN(50) == 0 {
			cursor, want = kafka, append(want, payload)
		}
		check(t, j.Append(entry(payload, cursor)))
	}
	reader := j.Reader(kafka)
	defer reader.Close()
	for _, position := range random.Perm(len(want)) {
		found, err := reader.Find(uint64(position))
		if check(t, err); string(found.GetPayload()) != want[position] {
			t.Fatalf("position %d gave %.10q", position, found.GetPayload())
		}
	}
	check(t, j.Close())
}

func TestDamageCostsOnlyItsCommit(t *testing.T) {
	dir := t.TempDir()
	j := open(t, unsynced(dir), 1<<30)
	for _, payload := range []string{"first", "second", "third"} {
		check(t, j.Append(entry(payload, kafka)))
	}
	check(t, j.Close())
	file := segments(t, dir)[0]
	content, err := os.ReadFile(file)
	check(t, err)
	check(t, os.WriteFile(file, bytes.Replace(content, []byte("second"), []byte("sEcond"), 1), 0o600))

	j = open(t, unsynced(dir), 1<<30)
	if got := payloads(queued(t, j, kafka)); !slices.Equal(got, []string{"first", "third"}) {
		t.Errorf("got %q", got)
	}
	if kept, _ := filepath.Glob(filepath.Join(dir, "*.quarantine")); len(kept) != 1 {
		t.Errorf("kept %q", kept)
	}
	check(t, j.Close())
}

func TestRefusesALaterFormat(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "checkpoint"), []byte("PENSTOCK\x02\x00\x00\x00"), 0o600))
	if _, err := journal.Open(journal.Options{FS: journal.Dir(dir)}); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Fatal(err)
	}
}

func TestReleasesSpaceOnceEveryCursorHasAcknowledged(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		j := open(t, unsynced(dir), 1<<20)
		go func() { check(t, j.Run(t.Context())) }()
		for _, err := j.Room(false); !errors.Is(err, journal.ErrFull); _, err = j.Room(false) {
			check(t, j.Append(entry(strings.Repeat("x", 4000), kafka, archive)))
		}
		if _, err := j.Room(true); err != nil {
			t.Errorf("no allowance: %v", err)
		}
		full := len(segments(t, dir))

		acknowledge(t, j, kafka, queued(t, j, kafka)...)
		settle()
		if _, err := j.Room(false); full < 10 || len(segments(t, dir)) != full || !errors.Is(err, journal.ErrFull) {
			t.Fatalf("one of two acks left %d of %d segments, and room: %v", len(segments(t, dir)), full, err)
		}
		acknowledge(t, j, archive, queued(t, j, archive)...)
		settle()
		if _, err := j.Room(false); len(segments(t, dir)) != 1 || j.Usage().Bytes > 16<<10 || err != nil {
			t.Fatalf("both acks left %q, %+v, and no room: %v", segments(t, dir), j.Usage(), err)
		}
	})
}

func TestAppendsShareASync(t *testing.T) {
	var syncs atomic.Int64
	j := open(t, watchedFS{journal.Dir(t.TempDir()), func() error {
		syncs.Add(1)
		<-time.After(time.Millisecond) // a slow disk
		return nil
	}}, 1<<30)
	var writers sync.WaitGroup
	for range 50 {
		writers.Go(func() {
			for range 20 {
				if err := j.Append(entry("x", kafka)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if got := len(queued(t, j, kafka)); got != 1000 || syncs.Load() > 500 {
		t.Errorf("%d records in %d syncs", got, syncs.Load())
	}
	check(t, j.Close())
}

func TestNothingIsAcceptedAfterAFailedSync(t *testing.T) {
	var failure error
	j := open(t, watchedFS{journal.Dir(t.TempDir()), func() error { return failure }}, 1<<30)
	check(t, j.Append(entry("safe", kafka)))
	for _, failure = range []error{errors.New("input/output error"), nil} {
		e := entry("unsafe", kafka)
		e.Synced = func() { t.Error("told that it is synced") }
		if err := j.Append(e); !errors.Is(err, journal.ErrBroken) {
			t.Errorf("got %v", err)
		}
	}
	if got := payloads(queued(t, j, kafka)); !slices.Equal(got, []string{"safe"}) {
		t.Errorf("readers see %q", got)
	}
}

func TestAnOldAckReleasesNoNewRecords(t *testing.T) {
	dir, backup := t.TempDir(), t.TempDir()
	check(t, open(t, unsynced(dir), 1<<30).Close())
	check(t, os.CopyFS(backup, os.DirFS(dir)))
	j := open(t, unsynced(dir), 1<<30)
	check(t, j.Append(entry("before the restore", kafka)))
	old := queued(t, j, kafka)
	check(t, j.Close())

	j = open(t, unsynced(backup), 1<<30)
	check(t, j.Append(entry("after the restore", kafka)))
	acknowledge(t, j, kafka, old...)
	if got := queued(t, j, kafka); len(got) != 1 || got[0].FirstId != old[0].FirstId {
		t.Errorf("got %v, want a record under the old one's id", got)
	}
	check(t, j.Close())
}

func TestDropIsCounted(t *testing.T) {
	j := open(t, unsynced(t.TempDir()), 1<<30)
	for range 5 {
		check(t, j.Append(entry("x", kafka)))
	}
	acknowledge(t, j, kafka, queued(t, j, kafka)[:2]...)
	count, err := j.Drop(kafka, 0, 4, "a test")
	check(t, err)
	if got := j.Ledger(kafka); count != 2 || got != (journal.Ledger{Accepted: 5, Delivered: 2, Dropped: 2, Queued: 1}) {
		t.Errorf("dropped %d: %+v", count, got)
	}
	check(t, j.Close())
}

func TestRangesAgreeWithASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ranges journal.Ranges
		var set [64]bool
		for range rapid.IntRange(0, 8).Draw(t, "count") {
			first := rapid.Uint64Range(0, 50).Draw(t, "first")
			end := first + rapid.Uint64Range(0, 10).Draw(t, "length")
			ranges = ranges.Union(journal.Ranges{first, end})
			for p := first; p < end; p++ {
				set[p] = true
			}
		}
		for p, in := range set {
			gap, _ := ranges.Gap(uint64(p))
			if (ranges.Within(uint64(p), uint64(p)+1).Count() == 1) != in || gap != uint64(p+slices.Index(set[p:], false)) {
				t.Fatalf("%v is wrong about %d", ranges, p)
			}
		}
	})
}
