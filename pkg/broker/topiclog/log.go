// Package topiclog stores a broker's messages, and the state that must agree with them, in a journal.
//
// All topics share one log, so they share its syncs and files. A reader is a position in it and
// some filters. Retention raises a floor in each topic, and the journal sifts out what lies below.
package topiclog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"
	"golang.org/x/sync/errgroup"

	"penstock/pkg/broker/filter"
	"penstock/pkg/journal"
	pb "penstock/proto/penstock/broker/v1"
)

// cursor is the journal's only one. A message's position in it is its ID less one.
const cursor = 1

// The refusals of a write, beside journal.ErrFull.
var (
	ErrClosed        = errors.New("the broker is stopping")
	ErrTooManyTopics = errors.New("the broker has all the topics that it may")
)

// Retention says how long a topic keeps its messages. The zero value is for ever.
type Retention struct {
	Keep time.Duration
	// Volatile keeps them in memory only, unless they are retained or a consumer needs them.
	Volatile bool
	// Era is that of the model. A rule that comes with a new one shortens no topic's retention.
	Era uint64
}

// Limits bound a log.
type Limits struct {
	MaxSize int64
	// DropOldest purges topics that have a Keep early, rather than let the journal fill.
	DropOldest bool
	// MaxTopics is no limit if 0.
	MaxTopics int
}

// Options configure a log.
type Options struct {
	FS journal.FS
	// Limits hold until SetLimits.
	Limits
	// Retention, unless nil, gives a topic's present rule. It must not call the log.
	Retention func(topic string) Retention
	// Now, unless nil, is the wall clock.
	Now func() time.Time
	Log *slog.Logger
}

// Log is safe for concurrent use.
type Log struct {
	options   Options
	journal   *journal.Journal
	limits    atomic.Pointer[Limits]
	transform atomic.Pointer[func(*Message) *Result]
	queued    chan struct{} // wakes the committer
	review    chan struct{} // wakes the sweeper
	disk      disk

	// The locks are taken in this order, with those of a Watch's owner before mu.
	sweeping sync.Mutex
	released uint64 // under sweeping: the journal was told that no ID below this is needed
	// purging is held while a purge is counted and takes effect, so that no message is both delivered and lost.
	purging sync.RWMutex

	mu sync.Mutex
	// The state that commits change.
	topics     btree.Map[string, *topic]
	nameBytes  int
	saved      map[string][]byte
	savedBytes int
	totals     pb.Totals
	waste      map[uint64]int64 // not yet marked in the journal
	// The IDs after the last that is on disk, that readers see, and that was given out.
	written, end, next uint64

	pending   *commit
	closed    error
	tail      batches
	volatile  volatile
	consumers map[string]*Consumer
	interests filter.Index[*interest]
}

// Open recovers the log in a folder, or starts one. The caller must then call Run, and after it Close.
func Open(o Options) (l *Log, err error) {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Retention == nil {
		o.Retention = func(string) Retention { return Retention{} }
	}
	l = &Log{
		options: o, queued: make(chan struct{}, 1), review: make(chan struct{}, 1),
		saved: map[string][]byte{}, waste: map[uint64]int64{}, consumers: map[string]*Consumer{},
		pending: newCommit(), tail: batches{budget: tailMemory},
	}
	l.limits.Store(&o.Limits)
	l.journal, err = journal.Open(journal.Options{FS: o.FS, MaxSize: o.MaxSize, Owner: owner{l}, Merge: merge, Sift: l.sift, Now: o.Now, Log: o.Log})
	if err != nil {
		return nil, err
	}
	l.disk.open(l.journal)
	l.markWaste()
	l.written = l.journal.Cursor(cursor).GetAccepted() + 1
	l.end, l.next = l.written, l.written
	if err := l.loadConsumers(); err != nil {
		return nil, errors.Join(err, l.journal.Close())
	}
	return l, nil
}

// Run commits, purges and compacts until ctx ends or a write fails. The log then takes no more.
func (l *Log) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.journal.Run(ctx) })
	group.Go(func() error { return l.keepCommitting(ctx) })
	group.Go(func() error { l.keepSweeping(ctx); return nil })
	return group.Wait()
}

// Close frees the files. Run must have returned.
func (l *Log) Close() error {
	l.disk.rest()
	return l.journal.Close()
}

// SetLimits replaces them. Nothing goes for being over a lower one, but as DropOldest says.
func (l *Log) SetLimits(limits Limits) {
	if *l.limits.Swap(&limits) != limits {
		l.journal.SetLimit(limits.MaxSize, false)
	}
}

// Now reads the log's clock.
func (l *Log) Now() time.Time { return l.options.Now() }

// SetTransform has each new message shown to f before it is stored, on its publisher's goroutine. It may give nil.
func (l *Log) SetTransform(f func(*Message) *Result) { l.transform.Store(&f) }

// Saved gives the durable values whose keys start with a prefix, by the rest of the key.
func (l *Log) Saved(prefix string) map[string][]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := map[string][]byte{}
	for key, value := range l.saved {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			found[name] = value
		}
	}
	return found
}

// SavedSize is the bytes of all durable keys and values, which are kept in memory and in each checkpoint.
func (l *Log) SavedSize() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.savedBytes
}

// Figures describe a whole log.
type Figures struct {
	Topics, Stored uint64
	// Accepted, Purged and Lost count over the life of the journal.
	Accepted, Purged, Lost uint64
	// Spared are the topics that keep their messages longer than their rule says, since a restore shortened that.
	Spared []string
	Usage  journal.Usage
	Damage []journal.Damage
	// Refusal is why no message can be taken now, or nil.
	Refusal error
}

// Figures gives the present ones.
func (l *Log) Figures() Figures {
	f := Figures{Usage: l.journal.Usage(), Damage: l.journal.Troubles().Damage}
	_, f.Refusal = l.journal.Room(false)
	l.mu.Lock()
	defer l.mu.Unlock()
	f.Topics, f.Accepted, f.Purged, f.Lost = uint64(l.topics.Len()), l.totals.Accepted, l.totals.Purged, l.totals.Lost
	l.topics.Scan(func(_ string, t *topic) bool {
		if f.Stored += t.Messages; t.Messages > 0 && t.Tenure.GetKeepNs() > t.Tenure.GetAskedNs() {
			f.Spared = append(f.Spared, t.Name)
		}
		return true
	})
	f.Refusal = cmp.Or(l.closed, f.Refusal)
	return f
}

func wrap(step string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	return nil
}
