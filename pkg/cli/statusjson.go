package cli

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	penstockv1 "penstock/proto/penstock/v1"
)

// These are the shapes that users' scripts read. Unlike in protobuf's JSON,
// every key is always there, counts are numbers, and the unknown is null.

type objectStatus struct {
	Path              string         `json:"path"`
	Kind              string         `json:"kind"`
	State             string         `json:"state"`
	Stale             bool           `json:"stale"`
	LastError         string         `json:"last_error"`
	Warnings          []string       `json:"warnings"`
	ScriptErrorCount  uint64         `json:"script_error_count"`
	LastExecutionTime *time.Time     `json:"last_execution_time"`
	ScriptErrorTime   *time.Time     `json:"script_error_time"`
	Ledger            *ledger        `json:"ledger"`
	Flows             []flowStatus   `json:"flows"`
	Nodes             []nodeStatus   `json:"nodes"`
	Journal           *journalStatus `json:"journal"`
	Routes            []topicRoute   `json:"routes,omitempty"`
	Input             *inputStatus   `json:"input"`
	Broker            *brokerStatus  `json:"broker,omitempty"`
}

type inputStatus struct {
	Connected bool              `json:"connected"`
	Received  uint64            `json:"received"`
	Accepted  uint64            `json:"accepted"`
	Skipped   uint64            `json:"skipped"`
	SetAside  uint64            `json:"set_aside"`
	Points    uint64            `json:"points"`
	Kafka     *kafkaInputStatus `json:"kafka,omitempty"`
}

type kafkaInputStatus struct {
	Partitions []int32 `json:"partitions"`
	Lag        *uint64 `json:"lag"`
	Tombstones uint64  `json:"tombstones"`
	Missed     uint64  `json:"missed"`
}

type ledger struct {
	Accepted  uint64 `json:"accepted"`
	Delivered uint64 `json:"delivered"`
	Queued    uint64 `json:"queued"`
	Filtered  uint64 `json:"filtered"`
	SetAside  uint64 `json:"set_aside"`
	Dropped   uint64 `json:"dropped"`
}

type flowStatus struct {
	Source       string     `json:"source"`
	Store        string     `json:"store"`
	Connected    bool       `json:"connected"`
	Stale        bool       `json:"stale"`
	AsOf         *time.Time `json:"as_of"`
	OldestQueued *time.Time `json:"oldest_queued"`
	Ledger       *ledger    `json:"ledger"`
}

type nodeStatus struct {
	Address   string     `json:"address"`
	Role      string     `json:"role"`
	Leader    bool       `json:"leader"`
	Reachable bool       `json:"reachable"`
	Number    uint32     `json:"number,omitempty"`
	Voter     bool       `json:"voter"`
	Version   *string    `json:"version"`
	Protocols *[2]uint32 `json:"protocols"`
}

func nodeOf(n *penstockv1.NodeStatus) nodeStatus {
	s := nodeStatus{n.Address, n.Role, n.Leader, n.Reachable, n.Number, n.Voter, nil, nil}
	if n.Version != "" {
		s.Version, s.Protocols = &n.Version, &[2]uint32{n.OldestProtocol, n.NewestProtocol}
	}
	return s
}

type journalStatus struct {
	Bytes               uint64   `json:"bytes"`
	MaxBytes            uint64   `json:"max_bytes"`
	Segments            uint64   `json:"segments"`
	TrimmedBytes        uint64   `json:"trimmed_bytes"`
	SecondsUntilFull    *float64 `json:"seconds_until_full"`
	SecondsUntilDrained *float64 `json:"seconds_until_drained"`
}

func statusOf(o *penstockv1.ObjectStatus) objectStatus {
	s := objectStatus{
		Path: o.Path, Kind: o.Kind, State: o.State, Stale: o.Stale,
		LastError: o.LastError, Warnings: append([]string{}, o.Warnings...), ScriptErrorCount: o.ScriptErrorCount,
		LastExecutionTime: timeOf(o.LastExecutionTime), ScriptErrorTime: timeOf(o.ScriptErrorTime),
		Ledger: ledgerOf(o.Ledger), Routes: routesOf(o.Routes),
		Flows: mapped(o.Flows, func(f *penstockv1.FlowStatus) flowStatus {
			return flowStatus{f.Source, f.Store, f.Connected, f.Stale, timeOf(f.AsOf), timeOf(f.OldestQueued), ledgerOf(f.Ledger)}
		}),
		Nodes: mapped(o.Nodes, nodeOf), Broker: brokerOf(o.Broker),
	}
	if i := o.Input; i != nil {
		s.Input = &inputStatus{i.Connected, i.Received, i.Accepted, i.Skipped, i.SetAside, i.Points, nil}
		if k := i.Kafka; k != nil {
			s.Input.Kafka = &kafkaInputStatus{append([]int32{}, k.Partitions...), k.Lag, k.Tombstones, k.Missed}
		}
	}
	if j := o.Journal; j != nil {
		s.Journal = &journalStatus{j.Bytes, j.MaxBytes, j.Segments, j.TrimmedBytes, seconds(j.TimeUntilFull), seconds(j.TimeUntilDrained)}
	}
	return s
}

func ledgerOf(l *penstockv1.Ledger) *ledger {
	if l == nil {
		return nil
	}
	return &ledger{l.Accepted, l.Delivered, l.Queued, l.Filtered, l.SetAside, l.Dropped}
}

func seconds(d *durationpb.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(d.AsDuration().Round(time.Millisecond).Seconds())
}

// mapped never gives nil, so that an empty list is [] in JSON.
func mapped[From, To any](from []From, f func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}
