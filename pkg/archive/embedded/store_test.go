package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"penstock/pkg/archive"
	"penstock/pkg/archive/archivetest"
	"penstock/pkg/journal"
	"penstock/pkg/journal/crashfs"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

func options(memory int64) Options {
	return Options{Memory: func() int64 { return memory }, Log: slog.New(slog.DiscardHandler)}
}

func TestContract(t *testing.T) {
	for _, memory := range []int64{1, 32 << 20} {
		t.Run(fmt.Sprint("memory=", memory), func(t *testing.T) {
			archivetest.Run(t, func(*testing.T) archivetest.Open {
				disk := crashfs.New(1)
				return func() (archive.Backend, error) {
					disk.DropUnsynced()
					return Open(disk.Mount(), options(memory))
				}
			})
		})
	}
}

func check(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// still opens a store whose upkeep runs only when the test calls tidy.
func still(t testing.TB, folder journal.FS, memory int64) *Store {
	t.Helper()
	s, err := load(folder, options(memory))
	check(t, err)
	return s
}

func history(s *Store, series uint64) archive.History {
	return archive.History{Backend: s, Series: []uint64{series}}
}

func TestAFaultAtAnyStepLosesAndRepeatsNothing(t *testing.T) {
	const writes, each = 11, 20
	j := archivetest.Journal{Source: 1, Epoch: 1, Points: archivetest.Plant(rand.New(rand.NewPCG(1, 1)), 2, writes*each, 0)}
	name := archive.Name{Series: 1, Item: 1, Path: "/a"}
	// feed goes on until a write has failed twice, and gives how many points were acknowledged.
	feed := func(s *Store, from, step int) int {
		for failures := 0; from < len(j.Points) && failures < 2; {
			w := j.Write(from, min(from+step, len(j.Points)))
			if w.Names = []archive.Name{name}; s.Write(t.Context(), w) != nil {
				failures++
				continue
			}
			from += w.Points.Len()
			_ = s.tidy(t.Context()) // its faults must only not harm the points
		}
		return from
	}
	clean := crashfs.New(0)
	s := still(t, clean.Mount(), 1)
	if feed(s, 0, each); s.manifest.Segments[0].Level != 1 {
		t.Fatal("the run has no merge")
	}
	for _, fault := range []crashfs.Fault{crashfs.PowerCut, crashfs.Kill, crashfs.IOError, crashfs.ShortWrite} {
		for step := range clean.Calls() {
			disk := crashfs.New(uint64(step))
			s := still(t, disk.Mount(), 1)
			disk.FailAt(step+1, fault)
			acked := feed(s, 0, each)
			disk.Intercept(nil)
			if disk.Kill(); fault == crashfs.Kill { // what the next process sees in the cache must not count as durable
				acked = max(acked, feed(still(t, disk.Mount(), 1<<20), acked, each))
			}
			disk.PowerCut()
			s = still(t, disk.Mount(), 1<<20)
			if last := s.marks.lastID(1, 1); acked > 0 && last < j.Write(0, acked).LastID() {
				t.Fatalf("%s at step %d: acknowledged points are lost", fault, step)
			}
			feed(s, max(0, acked-7), 33)
			archivetest.Holds(t, s, j.Points)
			if names := s.names.find("/a", nil); len(names) != 1 {
				t.Fatalf("%s at step %d: the names are %v", fault, step, names)
			}
		}
	}
}

func TestStopsAtTheFloorAndCanBeReadOnAFullDisk(t *testing.T) {
	disk, j := crashfs.New(1), archivetest.Journal{}
	s := still(t, disk.Mount(), 1<<20)
	s.Floor = 1 << 20
	check(t, s.Write(t.Context(), j.Add(vqt.Point{Item: 1})))
	disk.SetFree(1<<20 - 1)
	w := j.Add(vqt.Point{Item: 1, Time: 1})
	if err := s.Write(t.Context(), w); err == nil || !strings.Contains(err.Error(), "min_free_space (1.0 MiB)") {
		t.Fatalf("below the floor: %v", err)
	}
	disk.SetFree(0)
	s, err := Open(disk.Mount(), s.Options)
	check(t, err)
	defer s.Close()
	archivetest.Holds(t, s, j.Points[:1])
	disk.SetFree(2 << 20)
	check(t, s.Write(t.Context(), w))
	archivetest.Holds(t, s, j.Points)
}

// scans writes a random walk with two decimals for each item, once a second.
func scans(t testing.TB, s *Store, items, seconds int) {
	random, values := rand.New(rand.NewPCG(1, 1)), make([]float64, items)
	j := archivetest.Journal{Source: 1, Epoch: 1, Points: []vqt.Point{{}}}
	w := j.Write(0, 1)
	w.Runs[0].Count = 0
	w.Points.Reset()
	for second := range seconds {
		for i := range values {
			values[i] += random.NormFloat64() / 10
			w.Points.Append(vqt.Point{Item: 1<<32 + 1 + uint64(i)<<16, Time: (1.7e9 + int64(second)) * 1e9, Value: vqt.FloatValue(float64(int(values[i]*100)) / 100)})
		}
		if w.Points.Len() >= 10_000 || second == seconds-1 {
			w.Runs[0].FirstID, w.Runs[0].Count = w.LastID()+1, w.Points.Len()
			check(t, s.Write(t.Context(), w))
			check(t, s.tidy(t.Context()))
			w.Points.Reset()
		}
	}
}

func TestATrickleOfManyItemsEndsUpSmall(t *testing.T) {
	// Ten scans fill the head, as they do with 100,000 items and the default memory.
	const items, seconds = 1000, 650
	disk := crashfs.New(1)
	scans(t, still(t, disk.Mount(), items*10*32), items, seconds)
	if each := float64(disk.Used()) / (items * seconds); each > 1.3 {
		t.Errorf("a point takes %.2f bytes", each)
	}
}

func TestATrendReadsSummariesInPlaceOfChunks(t *testing.T) {
	disk := crashfs.New(1)
	s := still(t, disk.Mount(), 1<<20)
	scans(t, s, 1, 300_000)
	before := disk.Calls()
	intervals, err := history(s, 1<<32+1).Aggregate(t.Context(), archivetest.Always(), archive.Grid{Length: 1e18})
	check(t, err)
	if calls := disk.Calls() - before; len(intervals) != 1 || intervals[0].Count != 300_000 || calls > 300_000/archive.ChunkPoints/2 {
		t.Errorf("%d calls gave %+v", calls, intervals)
	}
}

func TestExpiryFreesSpace(t *testing.T) {
	disk := crashfs.New(1)
	s := still(t, disk.Mount(), 1<<20)
	scans(t, s, 10, 30_000)
	for _, seconds := range []int64{15_000, 29_000, 30_000} {
		before, kept := disk.Used(), archive.Range{From: (1.7e9 + seconds) * 1e9, To: math.MaxInt64}
		check(t, s.Expire(t.Context(), kept.From))
		check(t, s.tidy(t.Context()))
		if left := len(archivetest.Read(t, history(s, 1<<32+1), kept, 10_000)); left != int(30_000-seconds) || disk.Used() > before*2/3 {
			t.Fatalf("past %d s, %d points are left, in %d of %d bytes", seconds, left, disk.Used(), before)
		}
	}
}

func TestFilesOutlastAMergeWhileTheyAreRead(t *testing.T) {
	disk := crashfs.New(1)
	s, j := still(t, disk.Mount(), 1), archivetest.Journal{}
	for i := range int64(fanIn + 1) {
		check(t, s.Write(t.Context(), j.Add(vqt.Point{Item: 1, Time: i})))
	}
	var points vqt.Batch
	for chunk, err := range s.Chunks(t.Context(), 1, archivetest.Always()) {
		check(t, errors.Join(err, s.tidy(t.Context()), chunk.Load(&points)))
	}
	if check(t, s.tidy(t.Context())); points.Len() != fanIn+1 || len(disk.Files()) != 3 {
		t.Errorf("read %d points, and %d files are left", points.Len(), len(disk.Files()))
	}
}

func TestDamageIsNeverReadAsPoints(t *testing.T) {
	sound, j := crashfs.New(1), archivetest.Journal{Points: archivetest.Plant(rand.New(rand.NewPCG(1, 1)), 1, 330, 0)}
	s := still(t, sound.Mount(), 1<<20)
	first := j.Write(0, 300)
	first.Names = []archive.Name{{Series: 1, Item: 1, Path: "/a"}}
	check(t, errors.Join(s.Write(t.Context(), first), s.flush(), s.Write(t.Context(), j.Write(300, 310)), s.Write(t.Context(), j.Write(310, 320))))
	lastRecord := s.logSize
	check(t, s.Write(t.Context(), j.Write(320, 330)))
	for name, content := range sound.Files() {
		for at := range int64(len(content)) {
			if path.Ext(name) == LogEnding && at >= lastRecord { // as if a crash had cut it short
				break
			}
			disk := sound.Clone(1)
			check(t, disk.FlipBit(name, at*8+at%8))
			s, err := load(disk.Mount(), options(1<<20))
			if err == nil {
				var points *vqt.Batch
				if points, _, err = history(s, 1).Page(t.Context(), archive.Place{Time: math.MinInt64}, math.MaxInt64, 1000); err == nil && points.Len() == 320 {
					err = s.Trouble()
				}
			}
			if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), name) {
				t.Fatalf("byte %d of %s: %v", at, name, err)
			}
		}
	}
}

func TestADamagedSegmentLeavesTheOthersToMerge(t *testing.T) {
	disk := crashfs.New(1)
	s, j := still(t, disk.Mount(), 1), archivetest.Journal{}
	for i := range int64(fanIn + 2) {
		check(t, s.Write(t.Context(), j.Add(vqt.Point{Item: 1, Time: i})))
	}
	check(t, disk.FlipBit(s.manifest.Segments[0].File.Name, 3))
	if first, second := s.tidy(t.Context()), s.tidy(t.Context()); first == nil || second != nil || len(s.manifest.Segments) != 2 || !errors.Is(s.Trouble(), ErrDamaged) {
		t.Errorf("%v, then %v, with %d segments and the trouble %v", first, second, len(s.manifest.Segments), s.Trouble())
	}
}

func TestRefusesAFolderThatItCannotUse(t *testing.T) {
	folder := crashfs.New(1).Mount()
	s := still(t, folder, 1)
	check(t, s.Write(t.Context(), new(archivetest.Journal).Add(vqt.Point{Item: 1})))
	for _, place := range []string{"the log", "a segment"} {
		check(t, folder.Remove(manifestFile))
		if _, err := Open(folder, options(1)); err == nil || !strings.Contains(err.Error(), "no manifest") {
			t.Fatalf("with the point in %s, and no manifest: %v", place, err)
		}
		check(t, s.flush())
	}
	check(t, WriteManifest(folder, &pb.Manifest{Format: Format + 1}))
	if _, err := Open(folder, options(1)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("with a later format: %v", err)
	}
}

func BenchmarkIngest(b *testing.B) {
	for _, items := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(items), func(b *testing.B) {
			const points = 10_000_000
			for b.Loop() {
				s := still(b, journal.Dir(b.TempDir()), 32<<20)
				scans(b, s, items, points/items)
				check(b, s.Close())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/points/float64(b.N), "ns/point")
		})
	}
}

func BenchmarkRead(b *testing.B) {
	archivetest.Benchmark(b, func(b *testing.B) archive.Backend {
		s, err := Open(journal.Dir(b.TempDir()), options(32<<20))
		check(b, err)
		return s
	})
}
