package consume

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// Health is the record of a store's calls. It can outlast a Run. The zero value is ready.
type Health struct {
	// Failed, if set, is told of each error that differs from the one before.
	Failed func(error)

	mu      sync.Mutex
	report  Report
	failing map[uint64]error // by source
}

// Report is a Health at one moment.
type Report struct {
	// Bad says that the latest call for some source failed.
	Bad bool
	// Suspect is the failure that a point may have caused, or nil.
	Suspect                  *PointError
	LastError                string
	Errors                   uint64
	LastSuccess, LastFailure time.Time
}

// Report gives the record so far.
func (h *Health) Report() Report {
	h.mu.Lock()
	defer h.mu.Unlock()
	report := h.report
	_, err := h.worst()
	if suspect, ok := errors.AsType[PointError](err); ok {
		report.Suspect = &suspect
	}
	report.Bad = err != nil
	return report
}

// failure gives a failing source and its error, or a nil error.
func (h *Health) failure() (source uint64, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.worst()
}

// worst prefers a source that fails on a point. It needs mu held.
func (h *Health) worst() (source uint64, err error) {
	for _, source = range slices.Sorted(maps.Keys(h.failing)) {
		if err = h.failing[source]; IsPointError(err) {
			break
		}
	}
	return source, err
}

func (h *Health) restart() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing = map[uint64]error{}
}

func (h *Health) forget(source uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.failing, source)
}

func (h *Health) record(source uint64, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.failing, source)
		h.report.LastSuccess = time.Now()
		return
	}
	if h.Failed != nil && (h.failing[source] == nil || err.Error() != h.report.LastError) {
		h.Failed(err)
	}
	h.failing[source] = err
	h.report.LastError, h.report.LastFailure = err.Error(), time.Now()
	h.report.Errors++
}
