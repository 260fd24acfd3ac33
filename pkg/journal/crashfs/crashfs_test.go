package crashfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"penstock/pkg/journal"
	"penstock/pkg/journal/crashfs"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(f journal.File, text string, count, offset int) error {
	_, err := f.WriteAt(bytes.Repeat([]byte(text), count), int64(offset))
	return err
}

// started gives a disk with a durable file "f" of 700 a's, and that file.
func started(t *testing.T, seed uint64) (*crashfs.Disk, journal.File) {
	t.Helper()
	disk := crashfs.New(seed)
	f, err := disk.Mount().Open("f", os.O_RDWR|os.O_CREATE)
	must(t, err)
	must(t, write(f, "a", 700, 0), f.Sync(), disk.Mount().Sync())
	return disk, f
}

// outcomes collects what the power cuts of many seeds leave of a disk.
func outcomes(disk *crashfs.Disk, describe func(map[string][]byte) string) []string {
	seen := map[string]bool{}
	for seed := range uint64(1000) {
		clone := disk.Clone(seed)
		clone.PowerCut()
		seen[describe(clone.Files())] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestPowerCutTearsOnlyUnsyncedSectors(t *testing.T) {
	disk, f := started(t, 1)
	must(t, write(f, "b", 836, 700))
	got := outcomes(disk, func(files map[string][]byte) (shape string) {
		rest, ok := bytes.CutPrefix(files["f"], bytes.Repeat([]byte("a"), 700))
		if !ok {
			return "synced bytes harmed"
		} else if len(rest) == 0 {
			return "dropped"
		}
		for _, part := range [][]byte{rest[:324], rest[324:]} {
			if bytes.Count(part, part[:1]) == len(part) {
				shape += strings.ReplaceAll(string(part[:1]), "\x00", "0")
			} else {
				shape += "?"
			}
		}
		return shape
	})
	if want := []string{"00", "0b", "??", "?b", "b0", "b?", "bb", "dropped"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPowerCutMayUndoATruncation(t *testing.T) {
	disk, f := started(t, 1)
	must(t, f.Truncate(10))
	got := outcomes(disk, func(files map[string][]byte) string { return fmt.Sprint(len(files["f"])) })
	if want := []string{"10", "700"}; !slices.Equal(got, want) {
		t.Errorf("got sizes %q, want %q", got, want)
	}
}

func TestPowerCutReordersTheFolder(t *testing.T) {
	disk, _ := started(t, 1)
	folder := disk.Mount()
	g, err := folder.Open("g", os.O_RDWR|os.O_CREATE)
	must(t, err)
	must(t, g.Sync(), folder.Rename("g", "h"), folder.Remove("f"))
	names := func(files map[string][]byte) string { return strings.Join(slices.Sorted(maps.Keys(files)), "") }
	if got, want := outcomes(disk, names), []string{"", "f", "fg", "fh", "g", "h"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	must(t, folder.Sync())
	if got := outcomes(disk, names); !slices.Equal(got, []string{"h"}) {
		t.Errorf("after a sync got %q", got)
	}
}

func TestKillKeepsTheCacheUnsyncedAndEndsHandles(t *testing.T) {
	disk, f := started(t, 1)
	folder := disk.Mount()
	must(t, write(f, "b", 5, 700))
	disk.FailAt(1, crashfs.Kill)
	for _, err := range []error{f.Sync(), write(f, "c", 1, 0), folder.Remove("f")} {
		if !errors.Is(err, crashfs.ErrDead) {
			t.Errorf("a dead handle gave %v", err)
		}
	}
	f, err := disk.Mount().Open("f", os.O_RDONLY)
	must(t, err)
	tail := make([]byte, 9)
	if n, err := f.ReadAt(tail, 699); string(tail[:n]) != "abbbbb" || !errors.Is(err, io.EOF) {
		t.Errorf("read %q, %v", tail[:n], err)
	}
	if disk.DropUnsynced(); len(disk.Files()["f"]) != 700 {
		t.Error("the kill made a write durable")
	}
}

func TestFailedSyncIsNotMadeGoodByTheNext(t *testing.T) {
	lost := 0
	for seed := range uint64(20) {
		disk, f := started(t, seed)
		must(t, write(f, "b", 700, 0))
		disk.FailAt(1, crashfs.IOError)
		if err := f.Sync(); !errors.Is(err, syscall.EIO) {
			t.Fatalf("the sync gave %v", err)
		}
		must(t, f.Sync())
		if bytes.Contains(disk.Files()["f"], []byte("a")) {
			t.Fatal("the cache lost the write")
		}
		cut := disk.Clone(seed)
		if cut.PowerCut(); bytes.Contains(cut.Files()["f"], []byte("a")) {
			lost++
		}
		must(t, write(f, "b", 700, 0), f.Sync())
		if disk.PowerCut(); bytes.Contains(disk.Files()["f"], []byte("a")) {
			t.Fatal("writing again did not make it durable")
		}
	}
	if lost == 0 {
		t.Error("no failed sync lost anything")
	}
}

func TestShortWrite(t *testing.T) {
	disk, f := started(t, 1)
	disk.FailAt(1, crashfs.ShortWrite)
	n, err := f.WriteAt(make([]byte, 1000), 700)
	if size := len(disk.Files()["f"]); n == 0 || n >= 1000 || size != 700+n || !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("wrote %d for a size of %d: %v", n, size, err)
	}
}

func TestFullDisk(t *testing.T) {
	disk, f := started(t, 1)
	folder := disk.Mount()
	disk.SetFree(0)
	if n, err := f.WriteAt(make([]byte, 5000), 0); n != 4096 || !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("wrote %d: %v; want the file's own block", n, err)
	}
	must(t, folder.Remove("f"))
	whileOpen, err := folder.Free()
	must(t, err, f.Close())
	if closed, _ := folder.Free(); whileOpen != 0 || closed != 4096 {
		t.Errorf("%d free while the removed file was open, then %d", whileOpen, closed)
	}
}

func TestFlipBitAndIgnoreSync(t *testing.T) {
	disk, f := started(t, 1)
	disk.IgnoreSync()
	must(t, disk.FlipBit("f", 9), write(f, "b", 5, 700), f.Sync())
	disk.DropUnsynced()
	if got, want := string(disk.Files()["f"]), "ac"+strings.Repeat("a", 698); got != want {
		t.Errorf("got %q", got)
	}
}

func TestReplacedFilesAreWholeUnderConcurrentCuts(t *testing.T) {
	disk := crashfs.New(1)
	var writers sync.WaitGroup
	for _, name := range []string{"x", "y", "z"} {
		writers.Go(func() {
			for i := range 200 {
				if i%7 == 0 {
					disk.PowerCut()
				}
				if err := journal.WriteFile(disk.Mount(), name, bytes.Repeat([]byte{byte(i)}, 2000)); err != nil && !errors.Is(err, crashfs.ErrDead) {
					t.Error(err)
				}
				if content, ok := disk.Files()[name]; ok && (len(content) != 2000 || bytes.Count(content, content[:1]) != 2000) {
					t.Errorf("%s is torn", name)
				}
			}
		})
	}
	writers.Wait()
}
