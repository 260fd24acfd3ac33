package script

import (
	"context"
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Host is the world as a script sees it. The methods that take a context may
// block. Paths are absolute, except where SetValue says otherwise.
type Host interface {
	// Ack acknowledges the first count points of the call. Within a call, count
	// only grows. It stands even if the call then fails.
	Ack(count int)
	// SetState replaces iter.state. The host stores a call's last state
	// atomically with its last Ack, even if the call fails or has no Ack. If a
	// call sets none, the old one stays. The host may keep the slice.
	SetState(state []byte)
	// SetAside sets aside the call's point at index, which is not yet
	// acknowledged. It comes at most once for a point in one call.
	SetAside(ctx context.Context, index int, reason string) error

	// SetValue queues a write. The path is as the script wrote it, so it may be
	// relative to the buffer's component. The host gives the value its item's
	// declared type with Convert.
	SetValue(ctx context.Context, path string, p vqt.Point) error
	// GetValue gives an item's current value; ok is false if it has none yet.
	// It sees the call's earlier writes.
	GetValue(ctx context.Context, path string) (p vqt.Point, ok bool, err error)

	// Object and ObjectByID give nil if there is no such object. Scripts call
	// them for every point, so the host caches what it must fetch.
	Object(ctx context.Context, path string) (*model.Object, error)
	ObjectByID(ctx context.Context, id uint64) (*model.Object, error)
	Children(ctx context.Context, path string) ([]*model.Object, error)
	// Owner gives the nearest component at or above path, or nil.
	Owner(path string) *model.Object
	// Good reports whether the object's state is good.
	Good(ctx context.Context, path string) (bool, error)
	// SetProperties applies a JSON merge patch that touches only custom. Once
	// it returns, lookups give the changed object.
	SetProperties(ctx context.Context, path, mergeJSON string) error

	Historian

	// Library gives the source of the script library that require names.
	Library(name string) (source string, ok bool)
	// Log takes what print and syslib.log write.
	Log(level slog.Level, message string)
}

// Sink is the broker behind sink:SEND.
type Sink interface {
	// Send blocks until every message is confirmed or set aside, or fails and
	// gives the length of the prefix that was. The messages share the script's
	// memory: Send must not change them, nor keep them once it returns.
	Send(ctx context.Context, b sink.Batch) (acked int, err error)
	// SendEncoded is Send for the result of iter:encode, but leaves the setting
	// aside to its caller. It sends nothing unless the earlier SetAsides have succeeded.
	SendEncoded(ctx context.Context, b sink.Batch) sink.Result

	payload.Broker
	// Settings are whole, even if the buffer names a connection.
	Settings() *kind.Sink
	// Registry gives that of a cluster, or nil.
	Registry(sink.Cluster) payload.Registry
}

// Run is Count consecutive saf_ids.
type Run struct {
	FirstID uint64
	Count   int
}

// Call is what one invocation of a script sees.
type Call struct {
	Source uint64     // comp_id of the sending component
	Epoch  uint64     // below 2^53
	Points *vqt.Batch // Items are prp_ids; read during the call only; nil is empty
	IDs    []Run      // ascending, covering Points
	Acked  uint64     // the epoch's ids up to this one were acknowledged before
	State  []byte     // iter.state as last stored, or nil
	Replay bool       // the points were set aside before

	SourcePath string
	Items      map[uint64]*nodev1.Item // the definitions of Points' items
}
