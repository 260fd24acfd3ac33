package buffer

import (
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/store"
)

// reach notes that a node was unavailable in a call, whose failure is then no point's fault.
type reach struct{ cutOff bool }

func (r *reach) plain(err error) error {
	r.cutOff = r.cutOff || status.Code(err) == codes.Unavailable || status.Code(err) == codes.Canceled
	return store.Plain(err)
}

// waits holds why the writes of a buffer's instances are waiting.
type waits struct{ byInstance sync.Map }

func (w *waits) set(instance *values, reason error) {
	if reason == nil {
		w.byInstance.Delete(instance)
	} else {
		w.byInstance.Store(instance, reason)
	}
}

func (w *waits) reason() error {
	for _, reason := range w.byInstance.Range {
		return reason.(error)
	}
	return nil
}
