package ingest

import (
	"cmp"
	"context"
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

// EndSession refuses a session's further batches, and gives the last one that is synced.
// A restart lifts the refusal, but also ends the calls that could still bring one.
func (in *Ingest) EndSession(ctx context.Context, name string) (batch uint64, err error) {
	for {
		in.mu.Lock()
		i := slices.IndexFunc(in.queue, func(g *group) bool { return g.sessions[name] > 0 })
		if i < 0 {
			defer in.mu.Unlock()
			batch = in.sessions.batch(name)
			in.sessions.set(name, batch)
			in.sessions.byName[name] = session{batch, in.sessions.clock, true}
			return batch, nil
		}
		unsynced := Receipt{in.queue[i]}
		in.mu.Unlock()
		// A failed sync may yet have reached the disk, so only a later try can tell.
		if err := unsynced.Wait(ctx); err != nil {
			return 0, err
		}
	}
}

// Reached gives the last position that was synced under a name of Origin.Reached, or 0 if that is forgotten.
func (in *Ingest) Reached(name string) uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.sessions.batch(name)
}
