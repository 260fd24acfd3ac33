package aside_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"penstock/pkg/aside"
	"penstock/pkg/flow"
	"penstock/pkg/journal"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
)

const store, source = 1, 2

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) aside.Shelf {
	t.Helper()
	fs, err := journal.MakeDir(dir)
	check(t, err)
	shelf, err := aside.Open(fs, slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	return shelf
}

// try sets aside the one point of a call, and gives its keeper.
func try(t *testing.T, shelf aside.Shelf, safID uint64, reason string) *aside.Keeper {
	t.Helper()
	d := &flow.Delivery{Source: source, Epoch: 7, Points: &vqt.Batch{}, Runs: []flow.Run{{FirstID: safID, Count: 1}}}
	d.Points.Append(vqt.Point{Item: 9})
	k := shelf.Keeper(store, 10)
	k.Begin(d, model.Empty())
	k.Point(0, reason)
	check(t, k.Sync())
	return k
}

func list(t testing.TB, shelf aside.Shelf) (ids []uint64) {
	t.Helper()
	for entry, err := range shelf.List(store, nil) {
		check(t, err)
		ids = append(ids, entry.Aside.Id)
	}
	return ids
}

func expect(t *testing.T, shelf aside.Shelf, held, replayed, purged uint64) {
	t.Helper()
	got := shelf.Tallies()[store].GetSources()[source]
	if listed := len(list(t, shelf)); uint64(listed) != held || got.GetHeld() != held || got.GetReplayed() != replayed || got.GetPurged() != purged {
		t.Errorf("%d are listed and the tally is %v, want %d held, %d replayed and %d purged", listed, got, held, replayed, purged)
	}
}

func TestTheTallyAndTheEntriesAgreeAfterAKill(t *testing.T) {
	dir, copied := t.TempDir(), t.TempDir()
	shelf := open(t, dir)
	for safID := range uint64(4) {
		try(t, shelf, 100+safID, "odd").Settle(1)
	}
	ids := list(t, shelf)
	_, err := shelf.Replayed(store, []uint64{ids[3], ids[0]})
	check(t, err)
	_, err = shelf.Purge(store, "store", ids[2:])
	check(t, err)
	check(t, os.CopyFS(copied, os.DirFS(dir)))
	check(t, shelf.Journal.Close())

	shelf = open(t, copied)
	expect(t, shelf, 1, 2, 1)
	shelf.Sweep(model.Empty())
	expect(t, shelf, 0, 2, 2)
	check(t, shelf.Journal.Close())
}

func TestAnEntryThatLeavesBeforeItsPointIsAcknowledgedIsCountedOnce(t *testing.T) {
	shelf := open(t, t.TempDir())
	try(t, shelf, 100, "odd")
	_, err := shelf.Purge(store, "store", nil)
	check(t, err)
	if count := try(t, shelf, 100, "odd").Settle(1); count != 1 {
		t.Errorf("the ack counts %d as set aside, want 1", count)
	}
	expect(t, shelf, 0, 0, 1)
	check(t, shelf.Journal.Close())
}

func TestDamageCostsOnlyItsEntry(t *testing.T) {
	dir := t.TempDir()
	shelf := open(t, dir)
	for i, reason := range []string{"first", "second", "third"} {
		try(t, shelf, 100+uint64(i), reason).Settle(1)
	}
	check(t, shelf.Journal.Close())
	segments, err := filepath.Glob(filepath.Join(dir, "*.seg"))
	check(t, err)
	data, err := os.ReadFile(segments[0])
	check(t, err)
	check(t, os.WriteFile(segments[0], bytes.Replace(data, []byte("second"), []byte("broken"), 1), 0o600))

	shelf = open(t, dir)
	expect(t, shelf, 2, 0, 0)
	if ledger := shelf.Journal.Ledger(store); ledger.Queued != 2 || ledger.Dropped != 1 {
		t.Errorf("the shelf's ledger is %+v", ledger)
	}
	check(t, shelf.Journal.Close())
}

func TestEntriesKeepTheirPointsIDsAndARetryAddsNone(t *testing.T) {
	shelf, d := open(t, t.TempDir()), scattered(100, 4)
	k := shelf.Keeper(store, 10)
	for range 2 {
		k.Begin(d, model.Empty())
		setAsidePoints(t, k, 3)
		setAsideMessages(t, k, 2)
	}
	var safIDs []uint64
	for entry, err := range shelf.List(store, nil) {
		check(t, err)
		safIDs = append(safIDs, entry.Aside.SafId)
	}
	if want := []uint64{100, 102, 104, 100, 100}; !slices.Equal(safIDs, want) {
		t.Errorf("the entries are of the points %v, want %v", safIDs, want)
	}
	runs := d.Runs
	for i, want := range []int{1, 1, 1, 0} { // in parts
		if d.Runs = runs[i : i+1]; k.Settle(1) != want {
			t.Errorf("point %d does not count as %d set aside", i, want)
		}
	}
	check(t, shelf.Journal.Close())
}
