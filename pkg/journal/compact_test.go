package journal_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"penstock/pkg/journal"
	pb "penstock/proto/penstock/journal/v1"
)

// running opens a journal whose entries are lines, and runs it until stop.
func running(t *testing.T, fs journal.FS, maxSize int64) (j *journal.Journal, stop func()) {
	t.Helper()
	j, err := journal.Open(journal.Options{FS: fs, MaxSize: maxSize, Log: slog.New(slog.DiscardHandler),
		Merge: func(records []*pb.Record) (payload []byte, count int) {
			for _, record := range records {
				payload = append(payload, record.Payload...)
			}
			return payload, len(records)
		}})
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- j.Run(ctx) }()
	return j, func() { cancel(); check(t, <-stopped) }
}

func settle() { <-time.After(time.Minute) }

// lines gives each queued entry after its id.
func lines(t *testing.T, j *journal.Journal, cursor uint64) (list []string) {
	t.Helper()
	done := j.Completed(cursor, nil)
	for _, found := range queued(t, j, cursor) {
		for i, line := range slices.Collect(strings.Lines(string(found.Payload))) {
			if position := found.Position + uint64(i); done.Missing(position, position+1) == 1 {
				list = append(list, fmt.Sprint(journal.IDsOf(found.Record).At(uint64(i)), " ", line))
			}
		}
	}
	return list
}

func folderSize(t *testing.T, dir string) (size int64) {
	t.Helper()
	for _, name := range segments(t, dir) {
		info, err := os.Stat(name)
		check(t, err)
		size += info.Size()
	}
	return size
}

func TestAStalledCursorPinsOnlyItsOwnEntries(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		j, stop := running(t, unsynced(dir), 16<<20)
		for i := range 1000 {
			check(t, j.Append(entry(fmt.Sprintln("small", i), archive)))
			check(t, j.Append(entry(strings.Repeat("x", 6000)+"\n", kafka)))
		}
		want := lines(t, j, archive)
		settle() // so that the other cursor finishes only after the first compaction
		acknowledge(t, j, kafka, queued(t, j, kafka)...)
		settle()
		if size := folderSize(t, dir); size > 20_000 || size != j.Usage().Bytes || len(segments(t, dir)) > 4 {
			t.Errorf("1000 small entries keep %d bytes in %q, counted as %d", size, segments(t, dir), j.Usage().Bytes)
		}
		stop()
		j, stop = running(t, unsynced(dir), 16<<20)
		defer stop()
		if got := lines(t, j, archive); len(want) != 1000 || !slices.Equal(got, want) {
			t.Errorf("after a kill there are %d entries, of %d", len(got), len(want))
		}
	})
}

func TestCompactionKeepsIDsOrderAndTheLedger(t *testing.T) {
	for seed := range uint64(20) {
		dir, random := t.TempDir(), rand.New(rand.NewPCG(seed, 0))
		synctest.Test(t, func(t *testing.T) {
			j, stop := running(t, unsynced(dir), 64<<10)
			want, accepted := map[uint64][]string{}, map[uint64]uint64{}
			for step := range 400 {
				switch cursor := 1 + random.Uint64N(3); random.IntN(40) {
				case 0:
					stop()
					j, stop = running(t, unsynced(dir), 64<<10)
				case 1, 2:
					settle()
				case 3:
					count := random.IntN(len(want[cursor]) + 1)
					first, _ := j.Completed(cursor, nil).Gap(0)
					ack := j.Acked(cursor)
					for epoch := range ack.Epochs {
						ack.Epochs[epoch] = &pb.Progress{Done: []uint64{first, first + uint64(count)}}
					}
					j.Acknowledge(cursor, ack)
					check(t, j.Flush())
					want[cursor] = want[cursor][count:]
				default:
					e := entry(fmt.Sprintln(step, strings.Repeat("x", random.IntN(200))), [][]uint64{{1}, {2}, {1}, {2}, {2, 3}, nil}[random.IntN(6)]...)
					check(t, j.Append(e))
					for _, cursor := range e.Records[0].Cursors {
						want[cursor] = append(want[cursor], fmt.Sprint(e.Records[0].FirstId, " ", string(e.Records[0].Payload)))
						accepted[cursor]++
					}
				}
			}
			defer stop()
			for cursor, list := range want {
				left := uint64(len(list))
				if got := lines(t, j, cursor); !slices.Equal(got, list) {
					t.Fatalf("seed %d: cursor %d holds %q, want %q", seed, cursor, got, list)
				} else if got := j.Ledger(cursor); got != (journal.Ledger{Accepted: accepted[cursor], Queued: left, Delivered: accepted[cursor] - left}) {
					t.Fatalf("seed %d: cursor %d has %+v with %d queued", seed, cursor, got, left)
				}
			}
		})
	}
}

func TestDropOldestKeepsTheNewestAndCountsTheRest(t *testing.T) {
	j := open(t, unsynced(t.TempDir()), 256<<10)
	j.SetLimit(256<<10, true)
	var all []string
	for i := range 1000 {
		_, err := j.Room(false)
		all = append(all, fmt.Sprint(i, strings.Repeat("x", 1000)))
		check(t, errors.Join(err, j.Append(entry(all[i], kafka))))
	}
	got, ledger := payloads(queued(t, j, kafka)), j.Ledger(kafka)
	if len(got) < 200 || !slices.Equal(got, all[1000-len(got):]) || j.Usage().Bytes > 258<<10 {
		t.Errorf("%d entries in %d bytes are not the newest", len(got), j.Usage().Bytes)
	}
	if lost := uint64(1000 - len(got)); ledger != (journal.Ledger{Accepted: 1000, Queued: 1000 - lost, Dropped: lost}) || j.Troubles().Losses[0].Count != lost {
		t.Errorf("%d were lost: %+v, %+v", lost, ledger, j.Troubles())
	}

	j.Acknowledge(kafka, &pb.Ack{Epochs: map[uint64]*pb.Progress{j.Epoch(): {Done: []uint64{0, 10}, Taken: 10}}})
	if check(t, j.Flush()); j.Ledger(kafka).Dropped != ledger.Dropped-10 || j.Ledger(kafka).Delivered != 10 {
		t.Errorf("the consumer held 10 of them, yet the ledger is %+v", j.Ledger(kafka))
	}
	check(t, j.Close())
}

func spoil(t *testing.T, file, word string, count int) {
	t.Helper()
	content, err := os.ReadFile(file)
	check(t, err)
	check(t, os.WriteFile(file, bytes.Replace(content, []byte(word), bytes.ToUpper([]byte(word)), count), 0o600))
}

func TestDamageSparesTheOtherRecordsOfACommitUnlessItIsTheLast(t *testing.T) {
	for word, want := range map[string]string{"two": "[one three four five six]", "five": "[one two three]", "six": "[one two three]"} {
		dir := t.TempDir()
		j := open(t, unsynced(dir), 1<<30)
		for _, words := range []string{"one two three", "four five six"} {
			var e journal.Entry
			for word := range strings.FieldsSeq(words) {
				e.Records = append(e.Records, entry(word, kafka).Records...)
			}
			check(t, j.Append(e))
		}
		spoil(t, segments(t, dir)[0], word, 1)
		j = open(t, unsynced(dir), 1<<30)
		if got := fmt.Sprint(payloads(queued(t, j, kafka))); got != want {
			t.Errorf("damage to %s left %s, want %s", word, got, want)
		}
		check(t, j.Close())
	}
}

// noter keeps one word in the checkpoint.
type noter struct{ replayed []string }

func (*noter) Snapshot() ([][]byte, error) { return [][]byte{[]byte("snapshot")}, nil }

func (n *noter) Replay(commit *pb.Commit) error {
	for _, note := range commit.Notes {
		n.replayed = append(n.replayed, string(note))
	}
	return nil
}

func TestADamagedCheckpointLosesNoEntry(t *testing.T) {
	for copies, notes := range map[int]string{1: "[snapshot]", 2: "[]"} {
		dir, owner := t.TempDir(), &noter{}
		options := journal.Options{FS: unsynced(dir), MaxSize: 1 << 30, Owner: owner, Log: slog.New(slog.DiscardHandler)}
		j, err := journal.Open(options)
		check(t, err)
		check(t, errors.Join(j.Append(entry("delivered", kafka)), j.Append(entry("queued", kafka))))
		acknowledge(t, j, kafka, queued(t, j, kafka)[0])
		check(t, j.Close())
		spoil(t, filepath.Join(dir, "checkpoint"), "snapshot", copies)

		j, err = journal.Open(options)
		check(t, err)
		if got := payloads(queued(t, j, kafka)); !slices.Equal(got, []string{"queued"}) || fmt.Sprint(owner.replayed) != notes || len(j.Troubles().Damage) != 1 {
			t.Errorf("with %d damaged: %q, notes %q, %+v", copies, got, owner.replayed, j.Troubles())
		}
		check(t, j.Close())
	}
}

func TestIDsAgreeWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids, next := journal.IDs{First: 100}, uint64(100)
		var list []uint64
		for i, length := range rapid.SliceOfN(rapid.Uint64Range(1, 4), 1, 5).Draw(t, "runs") {
			for range length {
				list, next = append(list, next), next+1
			}
			ids.Count, ids.Gaps, next = ids.Count+length, append(ids.Gaps, length, uint64(i+1)), next+uint64(i+1)
		}
		from := rapid.Uint64Range(0, ids.Count-1).Draw(t, "from")
		to := rapid.Uint64Range(from+1, ids.Count).Draw(t, "to")
		slice := ids.Slice(from, to)
		for i, want := range list[from:to] {
			if got := slice.At(uint64(i)); got != want || slice.Count != to-from {
				t.Fatalf("%+v of %v has %d at %d", slice, list, got, i)
			}
		}
	})
}

// Whatever a segment holds, the journal opens, invents nothing, and takes new entries.
func FuzzSegment(f *testing.F) {
	original := f.TempDir()
	j := open(f, unsynced(original), 1<<30)
	written := []string{"first", "second", "third"}
	for _, payload := range written {
		check(f, j.Append(entry(payload, kafka)))
	}
	const name = "0000000000000001.seg"
	content, err := os.ReadFile(filepath.Join(original, name))
	check(f, err)
	content = content[12:j.Usage().Bytes]
	for _, seed := range [][]byte{content, content[:50], content[30:], bytes.Repeat(content[:12], 9), nil} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, frames []byte) {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, name), append([]byte("PENSTOCK\x01\x00\x00\x00"), frames...), 0o600))
		j := open(t, unsynced(dir), 1<<30)
		check(t, j.Append(entry("zzz", kafka)))
		got := payloads(queued(t, j, kafka))
		if !slices.IsSorted(got) || got[len(got)-1] != "zzz" || slices.ContainsFunc(got[:len(got)-1], func(p string) bool { return !slices.Contains(written, p) }) {
			t.Errorf("got %q", got)
		}
		check(t, j.Close())
	})
}
