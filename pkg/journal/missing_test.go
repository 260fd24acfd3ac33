package journal_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"penstock/pkg/journal"
)

// crashed gives the folder of a journal that was never closed, with a record in each of two segments.
func crashed(t *testing.T) string {
	dir, image := t.TempDir(), t.TempDir()
	j := open(t, unsynced(dir), 1<<30)
	check(t, j.Append(entry("first", kafka)))
	check(t, j.Close())
	j = open(t, unsynced(dir), 1<<30)
	check(t, j.Append(entry("second", kafka)))
	check(t, os.CopyFS(image, os.DirFS(dir)))
	check(t, j.Close())
	return image
}

func TestAFlippedBitInAHeaderCostsNothing(t *testing.T) {
	const headerBits = 12 * 8
	sound := crashed(t)
	for bit := range headerBits {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(sound)))
		for _, name := range append(segments(t, dir), filepath.Join(dir, "checkpoint")) {
			content, err := os.ReadFile(name)
			check(t, err)
			content[bit/8] ^= 1 << (bit % 8)
			check(t, os.WriteFile(name, content, 0o600))
		}
		j := open(t, unsynced(dir), 1<<30)
		if got := payloads(queued(t, j, kafka)); !slices.Equal(got, []string{"first", "second"}) {
			t.Errorf("bit %d: got %q", bit, got)
		}
		check(t, j.Close())
	}
}

func TestAMissingCheckpointOrNewestSegmentIsDamage(t *testing.T) {
	for _, name := range []string{"", "checkpoint", "0000000000000003.seg"} {
		dir := crashed(t)
		var want []journal.Damage
		if name != "" {
			check(t, os.Remove(filepath.Join(dir, name)))
			want = []journal.Damage{{File: name}}
		}
		examined, err := journal.Examine(journal.Dir(dir), nil)
		check(t, err)
		j := open(t, unsynced(dir), 1<<30)
		if offline, running := examined.Damage(), j.Troubles().Damage; !slices.Equal(offline, want) || !slices.Equal(running, want) {
			t.Errorf("without %q the damage is %v offline and %v at a start", name, offline, running)
		}
		check(t, j.Close())
	}
}

func TestNothingIsAcceptedIntoADeletedSegment(t *testing.T) {
	dir := t.TempDir()
	j := open(t, journal.Dir(dir), 1<<30)
	check(t, j.Append(entry("deleted", kafka)))
	check(t, os.RemoveAll(dir))
	if j.Append(entry("refused", kafka)) == nil {
		t.Error("a journal with no folder accepted a record")
	}
	check(t, os.Mkdir(dir, 0o700))
	check(t, j.Append(entry("kept", kafka)))

	image := t.TempDir()
	check(t, os.CopyFS(image, os.DirFS(dir)))
	for _, j := range []*journal.Journal{j, open(t, unsynced(image), 1<<30)} {
		if got, ledger := payloads(queued(t, j, kafka)), j.Ledger(kafka); !slices.Equal(got, []string{"kept"}) || ledger.Accepted != 2 {
			t.Errorf("got %q with the ledger %+v", got, ledger)
		}
		check(t, j.Close())
	}
}
