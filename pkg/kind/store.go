package kind

import (
	"fmt"
	"time"
)

// The values of Buffer.DisabledSafMode.
const (
	Keep    = "keep"
	Discard = "discard"
)

// Store is part of the spec of every store that points travel to.
type Store struct {
	Priority int `json:"priority" default:"0" min:"-100" max:"100" doc:"On a shared link, the points for a store with a higher priority go first."`
}

func (s Store) priority() int { return s.Priority }

// PriorityOf gives the priority of a spec that embeds a Store, and otherwise 0.
func PriorityOf(spec Spec) int {
	if store, ok := spec.(interface{ priority() int }); ok {
		return store.priority()
	}
	return 0
}

// Buffer is a store that runs a script.
type Buffer struct {
	Common
	Store
	Script          string     `json:"script" doc:"Lua source that processes and acknowledges points. In a model file, script_file can name a file that holds it."`
	Limits          Limits     `json:"limits" doc:"When the script runs and how much waits for it, counted per source."`
	Processing      Processing `json:"processing" doc:"How the script runs."`
	DisabledSafMode string     `json:"disabled_saf_mode" default:"keep" enum:"keep,discard" doc:"What becomes of queued and new points while the buffer is disabled."`
	MaxSetAside     int        `json:"max_set_aside" default:"10000" min:"0" doc:"Entries that may be set aside before the buffer holds its data instead and turns bad."`
	Sink            *Sink      `json:"sink" doc:"The broker behind sink:SEND."`
}

// Limits say when a store's handler is called, and bound what waits for it.
type Limits struct {
	Latency   time.Duration `json:"latency" default:"1s" min:"1ms" doc:"Longest wait between calls, however few points there are."`
	MinItems  int           `json:"min_items" default:"1" min:"0" doc:"Number of waiting points that starts a call before the latency has passed."`
	MinSize   Size          `json:"min_size" default:"0" doc:"Size of waiting points that starts a call before the latency has passed."`
	MaxItems  int           `json:"max_items" default:"1000000" min:"1" doc:"Unacknowledged points at which a source stops sending."`
	MaxSize   Size          `json:"max_size" default:"16MiB" min:"1" doc:"Size of unacknowledged points at which a source stops sending."`
	CallItems int           `json:"call_items" default:"65536" min:"1" doc:"Most points that one call sees, unless min_items is larger."`
}

// Validate refuses a minimum that could never be reached.
func (l Limits) Validate() error {
	switch {
	case l.MinItems > l.MaxItems:
		return fmt.Errorf("min_items (%d) is above max_items (%d)", l.MinItems, l.MaxItems)
	case l.MinSize > l.MaxSize:
		return fmt.Errorf("min_size (%s) is above max_size (%s)", l.MinSize, l.MaxSize)
	}
	return nil
}

// Processing says how a buffer's script runs.
type Processing struct {
	Parallel     bool          `json:"parallel" doc:"Runs a separate instance of the script for each source."`
	SuppressAcks bool          `json:"suppress_acks" doc:"Keeps acknowledgements from the sources, so that their journals release nothing; for trying out a script."`
	RetryLatency time.Duration `json:"retry_latency" default:"5s" min:"1ms" doc:"Wait after an error before the script runs again."`
	Timeout      time.Duration `json:"timeout" default:"30s" min:"1ms" doc:"Longest that one call may run, not counting waits for a broker."`
	MaxMemory    Size          `json:"max_memory" default:"256MiB" min:"1MiB" doc:"Memory that an instance of the script may hold."`
}
