package archivetest

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"penstock/pkg/archive"
	"penstock/pkg/flow"
	"penstock/pkg/vqt"
)

// Open opens one archive, each time that it is called. The contract closes what it gives.
type Open func() (archive.Backend, error)

// Run tests a back end. Each call of create stands for a new, empty archive.
func Run(t *testing.T, create func(*testing.T) Open) {
	for name, test := range map[string]func(*subject){
		"ValuesAreExact":                valuesAreExact,
		"LargeValuesAndWrites":          largeValuesAndWrites,
		"RedeliveredPointsAreIgnored":   redeliveredPointsAreIgnored,
		"OtherJournalsAreNoDuplicates":  otherJournalsAreNoDuplicates,
		"SharedTimesKeepTheirOrder":     sharedTimesKeepTheirOrder,
		"QueriesAgreeWithThePoints":     queriesAgreeWithThePoints,
		"NamesAreKept":                  namesAreKept,
		"ExpiryLeavesLaterPoints":       expiryLeavesLaterPoints,
		"ReadsDuringWritesMissNoPoints": readsDuringWritesMissNoPoints,
	} {
		t.Run(name, func(t *testing.T) {
			s := &subject{T: t, open: create(t), journal: Journal{Source: 1 << 33, Epoch: 1<<53 - 1}, random: rand.New(rand.NewPCG(1, 2))}
			s.reopen()
			defer func() { s.check(s.backend.Close()) }()
			test(s)
		})
	}
}

// subject is a back end under test.
type subject struct {
	*testing.T
	open    Open
	backend archive.Backend
	journal Journal
	random  *rand.Rand
}

func (s *subject) check(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func (s *subject) reopen() {
	if s.backend != nil {
		s.check(s.backend.Close())
	}
	backend, err := s.open()
	s.check(err)
	s.backend = backend
}

// write then spoils the batch, as its next use would.
func (s *subject) write(w *archive.Write) {
	s.Helper()
	s.check(s.backend.Write(s.Context(), w))
	clear(w.Points.Times)
	clear(w.Points.Bits)
	clear(w.Points.Data)
	clear(w.Names)
}

// holds checks the points both as written and as found by a later process.
func (s *subject) holds(arrived []vqt.Point) {
	s.Helper()
	Holds(s, s.backend, arrived)
	s.reopen()
	Holds(s, s.backend, arrived)
	s.check(s.backend.Trouble())
}

func point(time, value int64) vqt.Point {
	return vqt.Point{Item: 1, Time: time, Value: vqt.IntValue(value)}
}

func valuesAreExact(s *subject) {
	array, err := vqt.ArrayValue(vqt.String, []vqt.Value{vqt.StringValue("a"), vqt.StringValue("")})
	s.check(err)
	times := []int64{0, math.MaxInt64, math.MinInt64, -1, 1_772_352_000_250_000_001}
	for i, v := range []vqt.Value{
		{}, vqt.BoolValue(true), {Type: vqt.Int8, Bits: math.MaxUint64}, vqt.IntValue(math.MinInt64), vqt.UintValue(math.MaxUint64),
		vqt.Float32Value(0.1), vqt.FloatValue(0.1), vqt.FloatValue(math.Copysign(0, -1)), vqt.FloatValue(math.Inf(-1)),
		{Type: vqt.Float64, Bits: 0x7ff8_0000_dead_beef}, vqt.StringValue("$a.b\x00é"), vqt.BytesValue([]byte{0xff, 0}), vqt.TimeValue(-1), array,
	} {
		p := vqt.Point{Item: 1, Value: v, Quality: uint32(i) * 0x1234_5679, Time: times[i%len(times)]}
		other := p
		other.Item = math.MaxInt64
		s.write(s.journal.Add(p, other))
	}
	s.holds(s.journal.Points)
	Same(s, Read(s, of(s.backend, 2), Always(), 10), nil)
}

func largeValuesAndWrites(s *subject) {
	noise := make([]byte, vqt.MaxValueSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	large := vqt.Point{Item: 9, Value: vqt.BytesValue(noise)}
	s.write(s.journal.Add(large, large, vqt.Point{Item: 9, Value: vqt.StringValue(strings.Repeat("x", 1<<20))}))
	s.write(s.journal.Add(Plant(s.random, 2, vqt.MaxBlockPoints+10, 0)...))
	s.holds(s.journal.Points)
}

func redeliveredPointsAreIgnored(s *subject) {
	j := &s.journal
	j.Points = Plant(s.random, 3, 100, 0)
	s.write(j.Write(0, 40))
	s.write(j.Write(0, 40))
	s.write(j.Write(10, 20))
	s.write(j.Write(30, 50))
	s.holds(j.Points[:50])
	s.write(j.Write(0, 51))
	s.holds(j.Points[:51])

	// The ids between were for other stores.
	gapped := j.Write(45, 60)
	gapped.Runs = []flow.Run{{FirstID: firstID + 45, Count: 10}, {FirstID: firstID + 1000, Count: 5}}
	s.write(gapped)
	again := j.Write(52, 62)
	again.Runs = []flow.Run{{FirstID: firstID + 52, Count: 3}, {FirstID: firstID + 1000, Count: 7}}
	s.write(again)
	s.holds(j.Points[:62])
}

// A wiped or restored journal uses the same ids in a new epoch, and may send an old epoch again.
func otherJournalsAreNoDuplicates(s *subject) {
	first := &s.journal
	restored, neighbour := &Journal{Source: first.Source, Epoch: 7}, &Journal{Source: first.Source + 1<<16, Epoch: first.Epoch}
	s.write(first.Add(point(1, 1), point(2, 2)))
	s.write(restored.Add(point(1, 1)))
	s.write(neighbour.Add(point(1, 1)))
	s.reopen()
	s.write(first.Write(0, 2))
	s.write(restored.Add(point(2, 3)))
	s.holds(slices.Concat(first.Points, restored.Points, neighbour.Points))
}

func sharedTimesKeepTheirOrder(s *subject) {
	for round := range int64(4) {
		points := []vqt.Point{point(10-round, round)}
		for i := range int64(1500) {
			points = append(points, point(20, round*1500+i/2))
		}
		if s.write(s.journal.Add(points...)); round == 1 {
			s.reopen()
		}
	}
	for round := range int64(12) { // chunks that start together, and of which the earlier end later
		s.write(s.journal.Add(append(slices.Repeat([]vqt.Point{point(20, -round)}, 500), point(40-round, 0))...))
	}
	s.holds(s.journal.Points)
	Same(s, Read(s, of(s.backend, 1), Always(), 701), Expected(s.journal.Points, 1, Always()))
}

func queriesAgreeWithThePoints(s *subject) {
	const seconds = 6000
	s.journal.Points = Plant(s.random, 3, 3*seconds, 0)
	for at := 0; at < len(s.journal.Points); {
		end := min(at+1+s.random.IntN(1<<s.random.IntN(13)), len(s.journal.Points))
		s.write(s.journal.Write(at, end))
		at = end
	}
	s.holds(s.journal.Points)
	// Two series count as one item's, as those of an id and its alias do.
	h := of(s.backend, 3, 1)
	for round := range 12 {
		r := archive.Range{From: s.random.Int64N(seconds) * 1e9}
		if r.To = r.From + s.random.Int64N(seconds)*1e9; round == 0 {
			r = Always()
		}
		want := Expected(append(Expected(s.journal.Points, 3, r), Expected(s.journal.Points, 1, r)...), 0, r)
		Same(s, Read(s, h, r, 500+s.random.IntN(2000)), want)
		last, err := h.Last(s.Context(), r)
		s.check(err)
		Same(s, []vqt.Point{*last}, want[len(want)-1:])
		s.checkAggregate(h, r, []int64{7e9, 500e9, 1e15}[round%3], want)
	}
}

func (s *subject) checkAggregate(h archive.History, r archive.Range, length int64, want []vqt.Point) {
	intervals, err := h.Aggregate(s.Context(), r, archive.Grid{Origin: -1e15 + 1, Length: length})
	s.check(err)
	for _, got := range intervals {
		var points vqt.Batch
		for ; len(want) > 0 && want[0].Time >= got.Start && want[0].Time < got.Start+length; want = want[1:] {
			points.Append(want[0])
		}
		summary := archive.Summarize(&points) // its sum is exact, since the values are quarters
		got.Min.Quality, got.Max.Quality = summary.Min.Quality, summary.Max.Quality
		if got.Summary != summary || points.Len() == 0 || (got.Start+1e15-1)%length != 0 {
			s.Fatalf("the interval from %d is %+v, want %+v", got.Start, got.Summary, summary)
		}
	}
	if len(want) > 0 {
		s.Fatalf("%d points are in no interval", len(want))
	}
}

func (s *subject) named(path string, items []uint64, want ...archive.Name) {
	s.Helper()
	got, err := s.backend.Names(s.Context(), path, items)
	s.check(err)
	if slices.SortFunc(got, func(a, b archive.Name) int { return cmp.Compare(a.Series, b.Series) }); !slices.Equal(got, want) {
		s.Fatalf("the names for %q and %v are %+v, want %+v", path, items, got, want)
	}
}

func namesAreKept(s *subject) {
	a, early, b := archive.Name{Series: 1, Item: 1, Path: "/a"}, archive.Name{Series: 2, Item: 1, Path: "/$b.é"}, archive.Name{Series: 3, Item: 3, Path: "/b"}
	w := s.journal.Add(point(1, 1))
	w.Names = []archive.Name{a, early, b}
	s.write(w)
	w = s.journal.Write(0, 1)
	w.Names = []archive.Name{{Series: 1, Item: 1, Path: "/c"}, {Series: 2, Item: 1, Path: early.Path}}
	s.write(w)
	a.Path = "/c"
	for range 2 {
		s.named("/a", nil)
		s.named("/c", nil, a)
		s.named(early.Path, []uint64{1}, a, early)
		s.named("/b", []uint64{1, 8}, a, early, b)
		s.reopen()
	}
}

func expiryLeavesLaterPoints(s *subject) {
	name := archive.Name{Series: 1, Item: 1, Path: "/a"}
	for start := int64(0); start < 3000; start += 1000 {
		w := s.journal.Add(Plant(s.random, 2, 2000, start)...)
		w.Names = []archive.Name{name}
		s.write(w)
	}
	kept := archive.Range{From: 1500e9, To: math.MaxInt64}
	s.check(s.backend.Expire(s.Context(), kept.From))
	for range 2 {
		s.write(s.journal.Write(0, 6000))
		Same(s, Read(s, of(s.backend, 1), kept, 1000), Expected(s.journal.Points, 1, kept))
		s.named("/a", nil, name)
		s.reopen()
	}
}

func readsDuringWritesMissNoPoints(s *subject) {
	const writes, each = 40, 200
	for i := range int64(writes * each) {
		s.journal.Points = append(s.journal.Points, point(i, i))
	}
	want, written := Expected(s.journal.Points, 1, Always()), make(chan int, writes)
	var writer errgroup.Group
	writer.Go(func() error {
		defer close(written)
		for at := 0; at < len(want); at += each {
			if err := s.backend.Write(s.Context(), s.journal.Write(at, at+each)); err != nil {
				return err
			}
			written <- at + each
		}
		return nil
	})
	defer func() { s.check(writer.Wait()) }()
	for count := range written {
		Same(s, Read(s, of(s.backend, 1), archive.Range{To: int64(count) - 1}, 10_000), want[:count])
	}
}
