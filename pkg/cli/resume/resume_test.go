package resume_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"penstock/pkg/cli/resume"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

type row struct {
	Item        string
	Time, Value int64
	Untimed     bool
}

func (r row) String() string { return fmt.Sprint(r.Item, r.Time, r.Value) }

// owners is a site in which each item has an owner of its own.
type owners struct {
	resume.Folder
	untimed  resume.Untimed
	stored   []row
	sessions map[string]map[string]uint64
}

func newOwners(dir string) *owners {
	return &owners{Folder: resume.Folder{Path: dir, Target: "site"}, sessions: map[string]map[string]uint64{}}
}

func (o *owners) ask(session string, names []string) (batches []uint64, _ error) {
	for _, name := range names {
		batches = append(batches, o.sessions[session][name])
	}
	return batches, nil
}

// push sends rows, size to a request. With lastBatch, it fails: each item's owner stores no more than that.
func (o *owners) push(rows []row, size int, lastBatch map[string]uint64) error {
	earlier, err := o.Earlier(o.ask, o.untimed)
	if err != nil {
		return err
	}
	session := fmt.Sprint("S", len(o.sessions))
	o.sessions[session] = map[string]uint64{}
	record := o.NewRecord(session, math.MaxInt)
	var names []string
	var batch, answered uint64
	for rows := range slices.Chunk(rows, size) {
		part := resume.Part{Points: &vqt.Batch{}}
		for _, r := range rows {
			if !slices.Contains(names, r.Item) {
				names = append(names, r.Item)
			}
			part.Points.Append(vqt.Point{Item: uint64(slices.Index(names, r.Item)), Time: r.Time, Value: vqt.IntValue(r.Value)})
			part.Lines, part.Untimed, part.Names = append(part.Lines, 1), append(part.Untimed, r.Untimed), names
		}
		if part, err = earlier.Without(part); err != nil {
			return errors.Join(err, record.Keep(answered))
		}
		batch++
		record.Add(part, batch, answered)
		whole := answered == batch-1
		for i, item := range part.Points.Items {
			if name := names[item]; lastBatch == nil || batch <= lastBatch[name] {
				o.stored, o.sessions[session][name] = append(o.stored, row{Item: name, Time: part.Points.Times[i], Value: part.Points.Value(i).Int()}), batch
			} else {
				whole = false
			}
		}
		if whole && batch <= lastBatch["answers"] {
			answered = batch
		}
	}
	if lastBatch != nil {
		return record.Keep(answered)
	}
	record.Discard()
	return earlier.Done()
}

func tally(rows []row) map[row]int {
	counts := map[row]int{}
	for _, r := range rows {
		counts[r]++
	}
	return counts
}

// The few values make files share rows, and repeat them.
func TestAnyMendStoresEachRowOnce(t *testing.T) {
	anyRows := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) row {
		return row{Item: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "item"), Time: rapid.Int64Range(0, 4).Draw(t, "time"), Value: rapid.Int64Range(0, 1).Draw(t, "value")}
	}), 1, 30)
	dir, runs := t.TempDir(), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		o := newOwners(filepath.Join(dir, fmt.Sprint(runs)))
		for failures := rapid.IntRange(1, 3).Draw(t, "failures"); failures >= 0; failures-- {
			var lastBatch map[string]uint64
			if failures > 0 {
				lastBatch = map[string]uint64{}
				for _, name := range []string{"a", "b", "c", "answers"} {
					lastBatch[name] = rapid.Uint64Range(0, 8).Draw(t, name)
				}
			}
			rows, before := anyRows.Draw(t, "rows"), tally(o.stored)
			if err := o.push(rows, rapid.IntRange(1, 8).Draw(t, "size"), lastBatch); err != nil {
				t.Fatal(err)
			}
			file, after := tally(rows), tally(o.stored)
			for r := range tally(slices.Concat(rows, o.stored)) {
				if want := max(before[r], file[r]); after[r] > want || failures == 0 && after[r] != want {
					t.Fatalf("%v was stored %d times and is in the file %d times, and now is stored %d times", r, before[r], file[r], after[r])
				}
			}
		}
	})
}

var firstOnly = map[string]uint64{"a": 1}

func (o *owners) expect(t *testing.T, rows []row, lastBatch map[string]uint64, want string) {
	t.Helper()
	before := len(o.stored)
	if err := o.push(rows, 2, lastBatch); err != nil || fmt.Sprint(o.stored[before:]) != want {
		t.Errorf("stored %v, %v; want %s", o.stored[before:], err, want)
	}
}

func TestARecordOutlastsOtherFilesAndEndsWithItsOwn(t *testing.T) {
	o, file := newOwners(t.TempDir()), []row{{Item: "a", Time: 1}, {Item: "a", Time: 2}, {Item: "a", Time: 3}}
	o.expect(t, file, firstOnly, "[a1 0 a2 0]")
	o.expect(t, []row{{Item: "a", Time: 1, Value: 7}, {Item: "b", Time: 2}}, nil, "[a1 7 b2 0]")
	o.Target = "another site"
	o.expect(t, file, nil, "[a1 0 a2 0 a3 0]")
	o.Target = "site"
	o.expect(t, file, nil, "[a3 0]")
	if left, _ := os.ReadDir(o.Path); len(left) > 0 {
		t.Errorf("the folder still has %v", left)
	}
}

func TestOnlyWhatAnOwnerConfirmsIsLeftOut(t *testing.T) {
	o, file := newOwners(t.TempDir()), []row{{Item: "a", Time: 1}, {Item: "b", Time: 1}, {Item: "a", Time: 2}}
	answered := map[string]uint64{"a": 1, "b": 1, "answers": 1}
	o.expect(t, file, answered, "[a1 0 b1 0]")
	delete(o.sessions["S0"], "a") // its owner is wiped
	o.expect(t, file, nil, "[a1 0 a2 0]")

	o.expect(t, file, answered, "[a1 0 b1 0]")
	o.Login, o.sessions["S2"] = "another user", nil
	o.expect(t, file, nil, "[a2 0]")
}

func TestRecordsHaveAPlaceWithNoWritableHome(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("HOME", os.DevNull)
	t.Setenv("XDG_CACHE_HOME", "")
	path := resume.DefaultPath()
	if filepath.Dir(path) != temporary {
		t.Fatalf("got %s", path)
	}
	if err := errors.Join(os.Remove(path), os.Symlink(t.TempDir(), path)); err != nil || resume.DefaultPath() != os.DevNull {
		t.Errorf("a link in its place gave %s, %v", resume.DefaultPath(), err)
	}
}

func TestPointsWithNoTime(t *testing.T) {
	o := newOwners(t.TempDir())
	at := func(now int64) []row { return []row{{"a", now, 1, true}, {"a", now, 2, true}, {"a", now, 3, true}} }
	o.expect(t, at(1), firstOnly, "[a1 1 a1 2]")
	o.expect(t, at(2), nil, "[a2 1 a2 2 a2 3]")
	o.untimed = resume.UntimedFails
	if err := o.push(at(3), 2, nil); !errors.Is(err, resume.ErrUntimed) {
		t.Errorf("got %v", err)
	}
	o.untimed = resume.UntimedSame
	o.expect(t, at(4), nil, "[a4 3]")
}

func TestOldTornAndBusyRecords(t *testing.T) {
	o, file := newOwners(t.TempDir()), []row{{Item: "a", Time: 1}, {Item: "a", Time: 2}, {Item: "a", Time: 3}}
	record := func() string {
		names, _ := filepath.Glob(filepath.Join(o.Path, "push-*"))
		return names[0]
	}
	o.expect(t, file, firstOnly, "[a1 0 a2 0]")
	content, _ := os.ReadFile(record())
	if err := os.WriteFile(record(), content[:len(content)-3], 0o600); err != nil {
		t.Fatal(err)
	}
	o.expect(t, file, nil, "[a3 0]")

	o.expect(t, file, firstOnly, "[a1 0 a2 0]")
	old, other := time.Now().Add(-resume.Lifetime-time.Hour), filepath.Join(o.Path, "notes.txt")
	if err := errors.Join(os.Chtimes(record(), old, old), os.WriteFile(other, nil, 0o600), os.Chtimes(other, old, old)); err != nil {
		t.Fatal(err)
	}
	o.expect(t, file, nil, "[a1 0 a2 0 a3 0]")
	if left, _ := os.ReadDir(o.Path); len(left) != 1 || left[0].Name() != "notes.txt" {
		t.Errorf("the folder has %v", left)
	}

	busy, points := o.NewRecord("busy", 0), &vqt.Batch{}
	points.Append(vqt.Point{Time: 1, Value: vqt.IntValue(0)})
	part := resume.Part{Points: points, Names: []string{"a"}, Origins: pointfile.Origins{Untimed: []bool{false}}}
	busy.Add(part, 1, 1)
	o.sessions["busy"] = map[string]uint64{"a": 1}
	o.expect(t, file[:1], nil, "[a1 0]")
	if busy.Add(part, 2, 1); busy.Keep(2) == nil {
		t.Error("a record past its limit passes as whole")
	}
}
