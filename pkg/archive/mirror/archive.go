package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/archive"
	"penstock/pkg/archive/embedded"
	pb "penstock/proto/penstock/node/v1"
)

// lagPatience is how long a copy may be behind before that is worth telling.
const lagPatience = 2 * time.Second

// Archive is the leader's store, as an archive.Backend whose writes wait for the other copies.
type Archive struct {
	*embedded.Store
	copies *Copies
	ballot *pb.Ballot
	// term ends when the archive is closed or another node takes it over.
	term    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu        sync.Mutex
	followers map[uint64]*follower
	advanced  chan struct{} // closed and replaced when a follower has got further
}

// follower is another node's copy. Archive.mu guards it.
type follower struct {
	stop context.CancelFunc
	has  *pb.Holding // nil until it is known
	// behind is since when it lacks something, or zero; fault is why.
	behind time.Time
	fault  error
}

// Open takes over an archive for this node, which leads the master.
func (c *Copies) Open(ctx context.Context, id uint64, o embedded.Options) (*Archive, error) {
	own, err := c.replica(id)
	if err != nil {
		return nil, err
	}
	a := &Archive{copies: c, followers: map[uint64]*follower{}, advanced: make(chan struct{})}
	if a.ballot, err = c.takeOver(ctx, id); err != nil {
		return nil, err
	}
	a.term, a.end = context.WithCancelCause(context.Background())
	o.Ballot = a.ballot.Number
	if a.Store, err = own.open(o, a.yield); err != nil {
		a.end(err)
		return nil, err
	}
	a.running.Go(a.keepFollowers)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.led[a] = true
	return a, nil
}

func (a *Archive) yield() { a.end(fmt.Errorf("%w: another node has asked for it", archive.ErrReopen)) }

func (a *Archive) keepFollowers() {
	for a.term.Err() == nil {
		changed := a.copies.Changed()
		members := a.copies.Members()
		a.mu.Lock()
		for _, m := range members {
			if m.ID != a.copies.Self && a.followers[m.ID] == nil {
				ctx, stop := context.WithCancel(a.term)
				f := &follower{stop: stop, behind: time.Now()}
				a.followers[m.ID] = f
				a.running.Go(func() { a.feed(ctx, m.ID, f) })
			}
		}
		for id, f := range a.followers {
			if !slices.ContainsFunc(members, func(m Member) bool { return m.ID == id }) {
				f.stop()
				delete(a.followers, id)
			}
		}
		a.mu.Unlock()
		select {
		case <-a.term.Done():
		case <-changed:
		}
	}
}

// feed keeps a copy up to date until ctx ends.
func (a *Archive) feed(ctx context.Context, member uint64, f *follower) {
	// An idle copy is looked over now and then, since its node may have come back without it.
	const lookOver = 5 * time.Second
	t := transfer{a.ballot, a.copies, a.copies.Peer(member)}
	var had *pb.Holding
	for pause := retryDelay; ctx.Err() == nil; {
		h, changed, release := a.Pin()
		err := errors.New("the leader cannot write to its own copy")
		if h.Manifest.Ballot == a.ballot.Number {
			a.note(func() { f.behind = cmp.Or(f.behind, time.Now()) })
			err = t.bring(ctx, had, h)
		}
		release()
		wait := lookOver
		if had = h; err != nil {
			had, changed, wait, pause = nil, nil, pause, min(2*pause, time.Second)
		} else {
			pause = retryDelay
		}
		if status.Code(err) == codes.Aborted {
			a.yield()
		}
		a.note(func() {
			if f.has, f.fault = had, err; err == nil {
				f.behind = time.Time{}
			}
		})
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(wait):
			had = nil
		}
	}
}

func (a *Archive) note(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	close(a.advanced)
	a.advanced = make(chan struct{})
}

// Write implements archive.Backend. It waits even if it has added nothing, since this copy may be the only one with the points.
func (a *Archive) Write(ctx context.Context, w *archive.Write) error {
	if err := a.Store.Write(ctx, w); err != nil {
		return cmp.Or(context.Cause(a.term), err)
	}
	return a.await(ctx, func(has func(uint64) bool) bool { return most(a.copies.Members(), has) })
}

func most(members []Member, has func(member uint64) bool) bool {
	lead := 0
	for _, m := range members {
		if m.Voter && has(m.ID) {
			lead++
		} else if m.Voter {
			lead--
		}
	}
	return lead > 0
}

// await returns once enough copies have all that this one has now.
func (a *Archive) await(ctx context.Context, enough func(has func(member uint64) bool) bool) error {
	h, _, release := a.Pin()
	release()
	has := func(member uint64) bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return member == a.copies.Self || a.followers[member] != nil && compare(a.followers[member].has, h) >= 0
	}
	for {
		a.mu.Lock()
		advanced := a.advanced
		a.mu.Unlock()
		if enough(has) {
			return nil
		}
		select {
		case <-advanced:
		case <-time.After(retryDelay): // the voters may change
		case <-ctx.Done():
			return ctx.Err()
		case <-a.term.Done():
			return context.Cause(a.term)
		}
	}
}

// CaughtUp reports whether another node has, or soon gets, all that the archives which this one leads hold now.
func (c *Copies) CaughtUp(ctx context.Context, member uint64) bool {
	return c.awaitAll(ctx, func(has func(uint64) bool) bool { return has(member) })
}

// Spare reports whether most of the other voters have that, so that a node can go.
func (c *Copies) Spare(ctx context.Context, member uint64) bool {
	others := slices.DeleteFunc(c.Members(), func(m Member) bool { return m.ID == member })
	return c.awaitAll(ctx, func(has func(uint64) bool) bool { return most(others, has) })
}

func (c *Copies) awaitAll(ctx context.Context, enough func(has func(member uint64) bool) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, lagPatience)
	defer cancel()
	c.mu.Lock()
	led := slices.Collect(maps.Keys(c.led))
	c.mu.Unlock()
	return !slices.ContainsFunc(led, func(a *Archive) bool { return a.await(ctx, enough) != nil })
}

// lag says why a node's copy is behind, or gives "".
func (a *Archive) lag(m Member) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch f := a.followers[m.ID]; {
	case f == nil || f.behind.IsZero() || time.Since(f.behind) < lagPatience:
		return ""
	case f.fault != nil:
		return fmt.Sprintf("the copy on %s is behind: %s", m.Name, message(f.fault))
	}
	return fmt.Sprintf("the copy on %s is catching up", m.Name)
}

// Warnings tells of the copies that are behind.
func (a *Archive) Warnings() (warnings []string) {
	for _, m := range a.copies.Members() {
		if lag := a.lag(m); lag != "" {
			warnings = append(warnings, lag)
		}
	}
	return warnings
}

// Trouble implements archive.Backend.
func (a *Archive) Trouble() error {
	if a.term.Err() != nil {
		return context.Cause(a.term)
	}
	if !most(a.copies.Members(), func(id uint64) bool { return a.lag(Member{ID: id}) == "" }) {
		return fmt.Errorf("points wait until most of the master's nodes can store them: %s", strings.Join(a.Warnings(), "; "))
	}
	return a.Store.Trouble()
}

// Close implements archive.Backend.
func (a *Archive) Close() error {
	a.copies.mu.Lock()
	delete(a.copies.led, a)
	a.copies.mu.Unlock()
	a.end(errors.New("the archive is closed"))
	a.running.Wait()
	return a.Store.Close()
}
