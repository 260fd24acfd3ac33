//go:build cgo

package service

import (
	"os"
	"slices"
	"sync"
	"testing"
)

// SharedKafka is one cluster for all the tests of a package, started by the
// first that needs it. The zero value is ready, and TestMain closes it:
//
//	var cluster service.SharedKafka
//
//	func TestMain(m *testing.M) {
//		defer cluster.Close()
//		m.Run()
//	}
//
// Tests keep apart by using NewTopic. One that stops the cluster must not be
// parallel, which makes it run alone.
type SharedKafka struct {
	mu       sync.Mutex
	kafka    *Kafka
	cleanups []func()
}

// Get returns the cluster, running even if an earlier test left it stopped.
func (s *SharedKafka) Get(tb testing.TB) *Kafka {
	tb.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kafka == nil {
		s.kafka = StartKafka(lasting{tb, s})
	}
	k := s.kafka.With(tb)
	if k.process.cmd == nil {
		k.Start()
	}
	tb.Cleanup(func() { k.process.logFailure(tb) })
	return k
}

// Close ends the cluster and removes its files.
func (s *SharedKafka) Close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// lasting is a test whose folders and cleanups last until the cluster's Close.
type lasting struct {
	testing.TB
	owner *SharedKafka
}

func (l lasting) Cleanup(f func()) { l.owner.cleanups = append(l.owner.cleanups, f) }

// Failed keeps the cleanups from logging to a test that has ended.
func (lasting) Failed() bool { return false }

func (l lasting) TempDir() string {
	dir, err := os.MkdirTemp("", "penstock-kafka")
	must(l, err)
	l.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
