package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"penstock/pkg/wire"
	api "penstock/proto/penstock/v1"
)

const (
	siteArchivePath = corePath + "/History"
	productionPath  = "/System/Core/Production"

	archiveBytes   = "archive bytes/point"
	archivedPoints = "archived points"
	trendTime      = "trend ms"
)

func archiveWorkloads(standard load, nats ...side) []workload {
	onSite := func(pushes int) side {
		return side{name: "Penstock", pushes: pushes, start: archiving(siteArchivePath)}
	}
	// The master's archive is one link further away.
	onMaster := side{name: "Penstock, default archive", pushes: 5000, start: archiving(productionPath)}
	flood, stored, fast := method{measure: throughput}, method{measure: archiveSize}, []target{{Figure: rate, Ratio: true, AtLeast: 2.5}}
	trendOf := func(items int) []side {
		return []side{{name: "Penstock", shared: func(env *environment) (figures, error) { return env.measureTrend(items) }}}
	}
	instant := []target{{Figure: trendTime, AtMost: 200}}
	return []workload{
		{"14-archive", "ingest into an embedded archive on the local core", standard, flood, append([]side{onSite(5000)}, nats...), fast},
		{"14-production", "the same into the master's archive", standard, flood, append([]side{onMaster}, nats...), fast},
		mongoWorkload(standard),
		{"archive-size", "bytes a point in an embedded archive", standard, stored, []side{onSite(8000)}, []target{{Figure: archiveBytes, AtMost: 1.5}}},
		{"archive-many", "the same with 100,000 items", load{items: 100_000, perPush: 1000}, stored, []side{onSite(9000)}, []target{{Figure: archiveBytes}}},
		{id: "trend", title: "a year of one of 100 items, among 100M points, in 1,000 intervals", sides: trendOf(100), targets: instant},
		{id: "trend-dense", title: "the same for one of 3 items, with a point each second", sides: trendOf(3), targets: instant},
		consoleWorkload(),
	}
}

// archivePipe is push → connector → local core → archive.
type archivePipe struct {
	*penstockPipe
	job     *job
	path    string
	history api.HistoryServiceClient
}

func archiving(path string) func(*job) (pipe, error) {
	return func(j *job) (pipe, error) {
		requests := columns(j)
		p, err := buildArchive(j, path, 10*patience)
		if err == nil {
			p.requests = requests
		}
		return p, err
	}
}

// buildArchive starts the plain site, and puts an archive in the place of its buffer.
func buildArchive(j *job, path string, lifetime time.Duration) (*archivePipe, error) {
	plain, err := plant{script: "read"}.build(j, lifetime)
	if err != nil {
		return nil, err
	}
	err = plain.site.Apply(fmt.Sprintf(`objects:
  - {path: %s, kind: Archive}
  - {path: %s, kind: LocalCore, data_store_sets: [{name: script, stores: [%s]}]}`, siteArchivePath, corePath, path))
	if err != nil {
		return nil, err
	}
	// Reads go by way of the connector, as from any node.
	c, err := plain.source.Client()
	if err != nil {
		return nil, err
	}
	j.atEnd(func() { c.Close() })
	return &archivePipe{plain, j, path, api.NewHistoryServiceClient(c.Conn())}, nil
}

// await includes the last poll's delay.
func (p *archivePipe) await(points int) ([]mark, error) {
	if err := p.accepted(); err != nil {
		return nil, err
	}
	err := p.drained(p.path, uint64(points))
	return []mark{{at: time.Now()}}, err
}

// received reads every item's history, and adds the points up in the order in which they were sent.
func (p *archivePipe) received() (t tally, err error) {
	type reading struct {
		value float64
		ms    int64
	}
	items, scans := make([][]reading, p.job.items), 0
	var readers errgroup.Group
	readers.SetLimit(32) // or 100,000 round trips take minutes
	for i, name := range p.job.names() {
		readers.Go(func() error {
			for req := (&api.RawRequest{Span: &api.Span{Path: name}, Columns: true}); ; {
				page, err := p.history.Raw(p.ctx, req)
				points, pageErr := wire.FromPage(page.GetColumns())
				if err := cmp.Or(err, pageErr); err != nil {
					return err
				}
				for point := range points.All() {
					items[i] = append(items[i], reading{point.Value.Float(), point.Time / 1e6})
				}
				if req.Page = page.GetNextPage(); req.Page == "" {
					return nil
				}
			}
		})
	}
	if err := readers.Wait(); err != nil {
		return t, err
	}
	for _, readings := range items {
		scans = max(scans, len(readings))
	}
	for scan := range scans {
		for _, readings := range items {
			if scan < len(readings) {
				t.add(readings[scan].value, readings[scan].ms)
			}
		}
	}
	return t, nil
}

// archiveSize gives all that the archive's folder takes, once its log is flushed and its merges are over.
func archiveSize(j *job, measured pipe) (figures, error) {
	p := measured.(*archivePipe)
	result, err := throughput(j, p)
	if err != nil {
		return nil, err
	}
	bytes, err := p.settle()
	result[archiveBytes] = float64(bytes) / float64(j.total*j.perPush)
	return result, err
}

func (p *archivePipe) settle() (bytes int64, err error) {
	if _, err := p.site.Ctl("set", p.path, "priority=1"); err != nil { // any edit has it opened again, which flushes
		return 0, err
	}
	var before map[string]int64
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		sizes := map[string]int64{}
		files, err := filepath.Glob(filepath.Join(p.job.dir, "*", "archives", "*", "*"))
		if err != nil {
			return 0, err
		}
		bytes = 0
		for _, file := range files {
			if info, err := os.Stat(file); err == nil { // or a merge has just removed it
				sizes[file], bytes = info.Size(), bytes+info.Size()
			}
		}
		if maps.Equal(sizes, before) {
			return bytes, nil
		}
		before = sizes
	}
	return 0, errors.New("the archive's files keep changing")
}

// measureTrend spreads 100M points over a year, and times the first item's trend.
func (env *environment) measureTrend(items int) (figures, error) {
	const yearMs, intervals, tries = 365 * 24 * 3600 * 1000, 1000, 5
	j := &job{environment: env, load: load{items: items, perPush: 1000}, total: max(1, int(100_000*env.scale))}
	defer j.cleanups.run()
	if err := j.makeDir(); err != nil {
		return nil, err
	}
	p, err := buildArchive(j, siteArchivePath, 30*patience)
	if err != nil {
		return nil, err
	}
	points := j.total * j.perPush
	stepMs, e := int64(yearMs/(points/items+1)), encoder{names: j.names()}
	want := extent{low: math.Inf(1), high: math.Inf(-1)}
	for push := range j.pushes(j.total) {
		for i, point := range push {
			if push[i].ms = origin + (point.ms-origin)/1000*stepMs; point.item == 0 {
				want.add(1, point.number, point.number)
			}
		}
		if _, err := p.stream.Send(e.request(push)); err != nil {
			return nil, err
		}
	}
	if _, err := p.await(points); err != nil {
		return nil, err
	}
	span := &api.Span{Path: j.names()[0], FromNs: new(int64(origin * 1e6)), ToNs: new(int64((origin + yearMs) * 1e6))}
	var times []float64
	for range tries {
		start := time.Now()
		trend, err := p.history.Aggregate(p.ctx, &api.AggregateRequest{Span: span, Intervals: intervals})
		if times = append(times, time.Since(start).Seconds()*1000); err != nil {
			return nil, err
		}
		got := extent{low: math.Inf(1), high: math.Inf(-1)}
		for _, in := range trend.Intervals {
			got.add(in.Count, in.Min.GetDoubleValue(), in.Max.GetDoubleValue())
		}
		if got != want {
			return nil, fmt.Errorf("sent %+v, but the trend has %+v", want, got)
		}
	}
	result := figures{trendTime: quantile(times, 0.5), "slowest " + trendTime: slices.Max(times), archivedPoints: float64(points)}
	for form, columns := range map[string]bool{"rows": false, "columns": true} {
		if result["history in "+form+" "+rate], err = p.readingRate(&api.RawRequest{Span: span, Columns: columns}, min(want.count, 2_000_000)); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// readingRate pages through an item's first points.
func (p *archivePipe) readingRate(req *api.RawRequest, points uint64) (float64, error) {
	start, read := time.Now(), uint64(0)
	for read < points {
		page, err := p.history.Raw(p.ctx, req)
		read += uint64(len(page.GetPoints()) + len(page.GetColumns().GetItems()))
		if req.Page = page.GetNextPage(); err != nil || req.Page == "" && read < points {
			return 0, errors.Join(err, fmt.Errorf("the history ends after %d of %d points", read, points))
		}
	}
	return float64(read) / time.Since(start).Seconds(), nil
}

// extent is what all the intervals of a trend must come to.
type extent struct {
	count     uint64
	low, high float64
}

func (e *extent) add(count uint64, low, high float64) {
	e.count, e.low, e.high = e.count+count, min(e.low, low), max(e.high, high)
}
