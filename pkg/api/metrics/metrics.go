// Package metrics shows a status as Prometheus metrics, so that one scrape covers sites that take no inbound connection.
package metrics

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	api "penstock/proto/penstock/v1"
)

// Handler serves the figures of objects, and those of this process.
func Handler(objects []*api.ObjectStatus) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(objects), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector []*api.ObjectStatus

// Describe names nothing, since the series depend on the objects.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect leaves out what is not known now, which is never shown as zero.
func (c collector) Collect(out chan<- prometheus.Metric) {
	seen := map[[2]string]bool{} // a flow is in its source's status, and in its store's
	for _, o := range c {
		s := series{out, prometheus.Labels{"path": o.Path, "kind": o.Kind}}
		for _, state := range []string{actor.Good, actor.Bad, actor.Disabled, actor.Offline} {
			s.with("state", state).flag("state", "1 for the state that an object is in.", o.State == state)
		}
		s.gauge("warnings", "Warnings in an object's status.", float64(len(o.Warnings)))
		for _, n := range o.Nodes {
			s.with("node", strconv.Itoa(int(max(n.Number, 1)))).node(n)
		}
		for _, f := range o.Flows {
			if key := [2]string{f.Source, f.Store}; !seen[key] {
				seen[key] = true
				series{out, prometheus.Labels{"source": f.Source, "store": f.Store}}.flow(f)
			}
		}
		if o.State == actor.Offline {
			continue
		}
		if kind.Name(o.Kind).JoinsSets() && o.Calls != nil {
			s.timing("store_call_seconds", "Time of a store's calls: its script, encoding or writing, with the wait for its sink.", o.Calls)
			s.counter("store_errors_total", "Calls that failed.", o.ScriptErrorCount)
			s.counter("sink_errors_total", "Sends that a store's broker did not confirm.", o.SinkErrorCount)
		}
		if !kind.Name(o.Kind).IsComponent() {
			s.gauge("aside_entries", "Points and messages that a store or input has set aside.", float64(o.AsideEntries))
		}
		if len(o.Routes) > 0 {
			s.routes(o.Routes)
		}
		if o.Input != nil {
			s.input(o.Input)
		}
		if o.Broker != nil {
			s.broker(o.Broker)
			s.journalSize(o.Journal)
		}
	}
}

func (s series) node(n *api.NodeStatus) {
	if s.flag("node_up", "1 if a node answers.", n.Reachable); n.Number > 0 {
		s.flag("raft_leader", "1 for the master's leader.", n.Leader)
		s.flag("raft_voter", "1 for a node of the master that counts towards the quorum.", n.Voter)
	}
	j := n.Journal
	if !n.Reachable || j == nil {
		return
	}
	if n.Number > 0 {
		s.gauge("raft_term", "Raft's term, which each election raises.", float64(n.Term))
		s.gauge("raft_applied_index", "The last entry of raft's log that a node has applied.", float64(n.AppliedIndex))
	}
	s.with("version", n.Version).gauge("node_info", "A node's release.", 1)
	s.journalSize(j)
	if s.timing("journal_sync_seconds", "Time to write and sync accepted points.", j.Syncs); j.TimeUntilFull != nil {
		s.gauge("journal_full_in_seconds", "Time until a journal is full, while its backlog grows.", j.TimeUntilFull.AsDuration().Seconds())
	}
}

func (s series) journalSize(j *api.JournalStatus) {
	s.gauge("journal_bytes", "Size of a journal.", float64(j.GetBytes()))
	s.gauge("journal_max_bytes", "Size at which a journal is full.", float64(j.GetMaxBytes()))
}

func (s series) routes(routes []*api.TopicRoute) {
	var queued uint64
	for _, r := range routes {
		queued += r.Queued
	}
	s.gauge("topic_queued_messages", "Messages that a topic has yet to pass on, once for each forward and for its items.", float64(queued))
}

func (s series) flow(f *api.FlowStatus) {
	s.flag("flow_connected", "1 while points can pass from a source to a store.", f.Connected)
	s.flag("flow_stale", "1 if the source is out of reach, so that the flow's figures are the last known.", f.Stale)
	l := f.Ledger
	if l == nil {
		return
	}
	s.counter("points_accepted_total", "Points addressed to a store: the sum of the other five.", l.Accepted)
	s.counter("points_delivered_total", "Points that the store acknowledged.", l.Delivered)
	s.counter("points_filtered_total", "Points that a publishing rule left out.", l.Filtered)
	s.counter("points_dropped_total", "Points that are lost.", l.Dropped)
	s.gauge("points_set_aside", "Points that wait for a replay or a purge.", float64(l.SetAside))
	s.gauge("points_queued", "Points that wait in the source's journal.", float64(l.Queued))
	if lag := 0.0; !f.Stale {
		if f.OldestQueued != nil {
			lag = max(0, f.AsOf.AsTime().Sub(f.OldestQueued.AsTime()).Seconds())
		}
		s.gauge("flow_lag_seconds", "How long the oldest queued point has waited.", lag)
	}
}

func (s series) input(i *api.InputStatus) {
	s.flag("input_connected", "1 while an input has its server.", i.Connected)
	for outcome, count := range map[string]uint64{"accepted": i.Accepted, "skipped": i.Skipped, "set_aside": i.SetAside} {
		s.with("outcome", outcome).counter("input_messages_total", "Messages that an input received.", count)
	}
	if k := i.Kafka; k != nil {
		if s.counter("input_missed_total", "Offsets that Kafka deleted before they were read.", k.Missed); k.Lag != nil {
			s.gauge("input_lag_records", "Records that a Kafka input has yet to read.", float64(*k.Lag))
		}
	}
}

func (s series) broker(b *api.BrokerStatus) {
	s.gauge("broker_clients", "Connected MQTT clients.", float64(b.Clients))
	s.gauge("broker_stored_messages", "Messages in a broker's journal.", float64(b.StoredMessages))
	s.counter("broker_accepted_messages_total", "Messages that a broker accepted.", b.AcceptedMessages)
	s.counter("broker_sent_messages_total", "Messages that a broker sent to subscribers.", b.SentMessages)
	s.counter("broker_lost_messages_total", "Messages that retention took before a subscriber had them.", b.LostMessages)
}
