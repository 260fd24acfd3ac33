package ingest

import (
	"context"
	"slices"
)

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
