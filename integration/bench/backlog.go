package main

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The figures of the backlog.
const (
	queuedPoints   = "points queued"
	pacedBytes     = "bytes/point paced"
	backlogBytes   = "bytes/point in all"
	restartSeconds = "s to accept again"
)

const (
	backlogPushes = 2_000_000
	// quiet is longer than a journal leaves a sealed segment alone.
	quiet = 15 * time.Second
)

// fromBacklog is a side with those of the backlog's figures that have these endings.
func fromBacklog(endings ...string) side {
	return side{name: "Penstock", shared: func(env *environment) (figures, error) {
		all, err := env.backlog()
		chosen := maps.Clone(all)
		maps.DeleteFunc(chosen, func(name string, _ float64) bool {
			return name != queuedPoints && !slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
		})
		return chosen, err
	}}
}

// backlog is a connector whose store is disabled. Its load is made as it is sent, since it would not fit in memory.
type backlog struct {
	*penstockPipe
	job     *job
	next    func() ([]point, bool)
	encoder encoder
	sent    tally
	figures figures
}

// measureBacklog queues the standard load, kills the connector, and drains it.
func (env *environment) measureBacklog() (_ figures, err error) {
	const restarts = 3 // each is followed by a push
	pushes := max(20, int(backlogPushes*env.scale))
	j := &job{environment: env, load: load{items: 1000, perPush: 1000}, total: pushes + restarts}
	j.markFrom = j.total * j.perPush
	defer j.cleanups.run()
	if err := j.makeDir(); err != nil {
		return nil, err
	}
	next, stop := iter.Pull(j.pushes(j.total))
	defer stop()
	b := &backlog{job: j, next: next, encoder: encoder{names: j.names()}, figures: figures{queuedPoints: float64(pushes * j.perPush)}}
	if b.penstockPipe, err = (plant{script: "read"}).build(j, 5*patience+time.Duration(pushes)*10*time.Millisecond); err != nil {
		return nil, err
	}
	for _, step := range []func() error{
		func() error { _, err := b.site.Ctl("disable", bufferPath); return err },
		// As in a live plant, no two of these scans share a block, so all that they gain is due to compaction.
		func() error { return b.fill(pushes/20, 1) },
		b.restart, // which seals the newest segment, so that the figure holds at any scale
		func() error { return b.weigh(pacedBytes) },
		func() error { return b.fill(pushes-pushes/20, pushes) },
		b.restart, // with compaction under way
		func() error { return b.weigh(backlogBytes) },
		b.restart, // so that the drain reads from the disk
		b.drain,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return b.figures, nil
}

// fill sends pushes, and waits for the answers after every so many and at the end.
func (b *backlog) fill(pushes, every int) error {
	for push := 1; push <= pushes; push++ {
		points, _ := b.next()
		for _, p := range points {
			b.sent.add(p.number, p.ms)
		}
		_, err := b.stream.Send(b.encoder.request(points))
		if err == nil && (push%every == 0 || push == pushes) {
			err = b.accepted()
		}
		if err != nil {
			return fmt.Errorf("after %d points: %w", b.sent.Count, err)
		}
	}
	return nil
}

// weigh waits until the journal's files have stopped changing, and divides their size by the points.
func (b *backlog) weigh(figure string) error {
	var before map[string]int64
	for changed := time.Now(); time.Since(changed) < quiet; time.Sleep(time.Second) {
		sizes, err := fileSizes(b.journalDir)
		if err = errors.Join(err, b.ctx.Err()); err != nil {
			return fmt.Errorf("waiting for compaction: %w", err)
		}
		if !maps.Equal(sizes, before) {
			before, changed = sizes, time.Now()
		}
	}
	for _, size := range before {
		b.figures[figure] += float64(size) / float64(b.sent.Count)
	}
	return nil
}

// fileSizes gives the files below a folder by path.
func fileSizes(dir string) (map[string]int64, error) {
	sizes := map[string]int64{}
	return sizes, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if errors.Is(err, os.ErrNotExist) {
			return nil
		} else if err == nil {
			sizes[path] = info.Size()
		}
		return err
	})
}

// restart times the connector from its start, with neither its folder nor its program in the cache, to its first answer.
func (b *backlog) restart() error {
	b.figures.addUsage(b.pids, nil) // for the peak of the life that ends here
	b.source.Kill()
	files, err := fileSizes(b.source.Data)
	for _, file := range append(slices.Collect(maps.Keys(files)), filepath.Join(b.job.bin, "connector")) {
		err = errors.Join(err, evict(file))
	}
	if err != nil {
		return err
	}
	start := time.Now()
	if err := b.source.Start(); err != nil {
		return err
	}
	b.pids["connector"], b.encoder = b.source.PID(), encoder{names: b.job.names()}
	if err := b.dialConnector(b.job); err != nil {
		return err
	}
	err = b.fill(1, 1)
	b.figures[restartSeconds] = max(b.figures[restartSeconds], time.Since(start).Seconds())
	return err
}

func (b *backlog) drain() error {
	before, start := cpuTimes(b.pids), time.Now()
	if _, err := b.site.Ctl("enable", bufferPath); err != nil {
		return err
	}
	marks, err := b.await(b.sent.Count)
	if err != nil {
		return err
	}
	if got, err := b.received(); err != nil || got != b.sent {
		return errors.Join(err, fmt.Errorf("sent %+v, but %+v arrived", b.sent, got))
	}
	b.figures[rate] = float64(b.sent.Count) / marks[len(marks)-1].at.Sub(start).Seconds()
	b.figures.addUsage(b.pids, before)
	return nil
}
