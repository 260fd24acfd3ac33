package ingest

import (
	"cmp"
	"maps"
	"slices"

	pb "penstock/proto/penstock/journal/v1"
)

// keptSessions is how many of the latest sessions a node is sure to remember.
const keptSessions = 10_000

// sessions holds each push session's last synced batch.
type sessions struct {
	byName map[string]session
	clock  uint64
}

type session struct {
	batch, used uint64
	ended       bool
}

func newSessions() sessions { return sessions{byName: map[string]session{}} }

func (s *sessions) batch(name string) uint64 { return s.byName[name].batch }

func (s *sessions) set(name string, batch uint64) {
	s.clock++
	if s.byName[name] = (session{batch: batch, used: s.clock}); len(s.byName) > keptSessions*5/4 {
		for _, old := range s.list()[:len(s.byName)-keptSessions] {
			delete(s.byName, old.Name)
		}
	}
}

// list gives the least recently used first.
func (s *sessions) list() (list []*pb.Session) {
	byUse := func(a, b string) int { return cmp.Compare(s.byName[a].used, s.byName[b].used) }
	for _, name := range slices.SortedFunc(maps.Keys(s.byName), byUse) {
		list = append(list, &pb.Session{Name: name, Batch: s.batch(name)})
	}
	return list
}
