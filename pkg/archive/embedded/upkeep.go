package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"penstock/pkg/wake"
	pb "penstock/proto/penstock/node/v1"
)

const (
	// fanIn segments of one level make one of the next, unless they take more than maxMerge together.
	fanIn    = 8
	maxMerge = 256 << 20
	// upkeepRetry spaces the tries after a failure.
	upkeepRetry = 10 * time.Second
)

// upkeep merges and expires segments, in a goroutine of its own.
type upkeep struct {
	woken      chan struct{}
	stopUpkeep func()

	// The goroutine's alone.
	weighed map[string]int64 // for which expiry a segment had too little to lose
	unsound map[string]bool

	state           sync.Mutex
	expiry          int64
	lost, lastFault error
}

func newUpkeep() upkeep {
	return upkeep{woken: make(chan struct{}, 1), stopUpkeep: func() {}, weighed: map[string]int64{}, unsound: map[string]bool{}, expiry: math.MinInt64}
}

// Expire implements archive.Backend, and leaves the work to the upkeep.
func (u *upkeep) Expire(_ context.Context, before int64) error {
	u.state.Lock()
	defer u.state.Unlock()
	u.expiry = before
	wake.Signal(u.woken)
	return nil
}

// Trouble implements archive.Backend.
func (u *upkeep) Trouble() error {
	u.state.Lock()
	defer u.state.Unlock()
	return cmp.Or(u.lost, u.lastFault)
}

func (s *Store) startUpkeep() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s.stopUpkeep = func() { cancel(); running.Wait() }
	running.Go(func() {
		for ctx.Err() == nil {
			var retry <-chan time.Time
			woken := s.woken
			if err := s.tidy(ctx); err != nil && ctx.Err() == nil {
				s.Log.Warn("the archive's upkeep failed", "error", err)
				retry, woken = time.After(upkeepRetry), nil
			}
			select {
			case <-ctx.Done():
			case <-woken:
			case <-retry:
			}
		}
	})
}

// tidy does all the upkeep that is due.
func (s *Store) tidy(ctx context.Context) (err error) {
	s.state.Lock()
	expiry := s.expiry
	s.state.Unlock()
	err = s.dropExpired(expiry)
	for err == nil {
		var run []*pb.Segment
		if run, err = s.due(expiry); run == nil {
			break
		}
		err = s.replace(ctx, run, expiry)
	}
	s.state.Lock()
	defer s.state.Unlock()
	if s.lastFault = nil; errors.Is(err, ErrDamaged) {
		s.lost = err
	} else if err != nil {
		s.lastFault = fmt.Errorf("cannot merge or expire segments: %w", err)
	}
	return err
}

// dropExpired frees the space that takes no rewriting.
func (s *Store) dropExpired(expiry int64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	defer s.sweep()
	m := s.next()
	m.Segments = slices.DeleteFunc(m.Segments, func(segment *pb.Segment) bool { return segment.ToNs < expiry })
	if len(m.Segments) < len(s.manifest.Segments) {
		if err := s.commit(m, func() {}); err != nil {
			return err
		}
	}
	if s.log == nil || s.head.HasBefore(expiry) {
		return s.flush()
	}
	return nil
}

// due gives adjacent segments to merge, or one to rewrite without its expired points, or nil.
func (s *Store) due(expiry int64) ([]*pb.Segment, error) {
	s.mu.RLock()
	segments := s.manifest.Segments // only the upkeep takes any away
	s.mu.RUnlock()
	for i, first := range segments {
		run, size := segments[i:min(i+fanIn, len(segments))], int64(0)
		unfit := slices.ContainsFunc(run, func(other *pb.Segment) bool {
			size += other.File.Size
			return other.Level != first.Level || s.unsound[other.File.Name] || size > maxMerge
		})
		if len(run) == fanIn && !unfit {
			return run, nil
		}
	}
	for i, segment := range segments {
		if name := segment.File.Name; segment.FromNs < expiry && s.weighed[name] != expiry && !s.unsound[name] {
			s.weighed[name] = expiry
			if share, err := s.expiredShare(segment, expiry); err != nil {
				return nil, err
			} else if share >= 0.25 {
				return segments[i : i+1], nil
			}
		}
	}
	return nil, nil
}

// expiredShare estimates how much of a segment has expired, from its index.
func (s *Store) expiredShare(segment *pb.Segment, expiry int64) (float64, error) {
	r := reader{folder: s.folder}
	defer r.close()
	var expired, all float64
	var entries []entry
	t, err := r.table(segment)
	for i := 0; err == nil && i < t.len(); i++ {
		entries, err = r.page(entries[:0], segment, t, i, allSeries)
		for _, e := range entries {
			if all += float64(e.size); e.From < expiry {
				expired += float64(e.size) * min(1, float64(uint64(expiry-e.From))/float64(uint64(e.To-e.From)))
			}
		}
	}
	return expired / all, err
}
