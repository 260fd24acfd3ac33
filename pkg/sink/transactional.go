package sink

import (
	"context"
	"errors"
)

var (
	// ErrFenced says that another writer has taken over the transactional id.
	ErrFenced = errors.New("another writer has taken over the transactional id")
	// ErrNotResumed is the error of a Commit that needs a Resume first.
	ErrNotResumed = errors.New("the committed positions must be read first")
)

// Position is how far a writer has come in one of its sources.
type Position struct {
	Key   string
	Value []byte // opaque; empty forgets the key
}

// Transactional commits messages together with a position, so that a writer
// that always goes on from the committed positions delivers each one once.
// Calls take turns.
type Transactional interface {
	// Resume fences every earlier writer with the same id, settles what those
	// left open, and returns the last committed value of each position. For a
	// while after this writer was itself fenced, it fails with ErrFenced.
	Resume(ctx context.Context) (map[string][]byte, error)
	// Commit makes the batch, which may be empty, and the position visible
	// together or not at all. Messages that can never be taken are left out, and
	// passed to setAside first; its error aborts the transaction.
	//
	// After any error, the batch may or may not be committed. Only Resume can
	// tell, and until it has, Commit fails with ErrNotResumed.
	// It may append to the batch's messages.
	Commit(ctx context.Context, b Batch, p Position, setAside func([]Rejection) error) error
	// Target, Trouble and Close are as in Sink.
	Target(ctx context.Context, m Message) (Target, error)
	Trouble() error
	Close() error
}
