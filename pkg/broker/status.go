package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"penstock/pkg/actor"
	api "penstock/proto/penstock/v1"
)

const (
	// troubleTime is how long a client's trouble is shown.
	troubleTime = 10 * time.Minute
	shownLosers = 10
)

// Status implements actor.Actor.
func (b *Broker) Status() *api.ObjectStatus {
	r := b.current()
	if failure := b.failure.Load(); r == nil && failure != nil {
		return &api.ObjectStatus{State: actor.Bad, LastError: (*failure).Error()}
	} else if r == nil || r.policy.Load().object.Removing && len(r.ports.Load().listeners) > 0 { // its backlog may yet grow
		return &api.ObjectStatus{State: actor.Offline}
	}
	log, clients, spec := r.topics.Figures(), r.server.Figures(), r.policy.Load().spec
	status := &api.ObjectStatus{
		State: actor.Good,
		Journal: &api.JournalStatus{
			Bytes: uint64(log.Usage.Bytes), MaxBytes: uint64(log.Usage.MaxSize), Segments: uint64(log.Usage.Segments), TrimmedBytes: uint64(log.Usage.Trimmed),
		},
		Broker: &api.BrokerStatus{
			Clients: clients.Clients, Sessions: clients.Sessions, Subscriptions: clients.Subscriptions, SentMessages: clients.Sent, RefusedConnections: clients.Refused,
			Topics: log.Topics, StoredMessages: log.Stored, AcceptedMessages: log.Accepted, PurgedMessages: log.Purged, LostMessages: log.Lost,
		},
	}
	warn := func(format string, args ...any) {
		status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
	}
	if log.Refusal != nil {
		status.State, status.LastError = actor.Bad, fmt.Sprintf("publishers are refused: %v. Raise journal.max_size, shorten a retention or purge a topic", log.Refusal)
	}
	for _, l := range r.ports.Load().listeners {
		state := l.state.Load()
		if state.err != nil {
			status.State, status.LastError = actor.Bad, state.err.Error()
			continue
		}
		if l.secure {
			if err := r.checkCertificate(); err != nil {
				status.State, status.LastError = actor.Bad, l.property+": "+err.Error()
			}
		}
		status.Broker.Listeners = append(status.Broker.Listeners, l.scheme+"://"+state.address.String())
		if !l.secure && !isLoopback(state.address.String()) && !spec.AllowCleartextPasswords && !spec.AllowAnonymous {
			warn("%s has no TLS, so it refuses other machines: use a TLS listener, or set allow_cleartext_passwords", l.property)
		}
	}
	for _, damage := range log.Damage {
		warn("its journal is damaged: %s", damage)
	}
	if len(log.Spared) > 0 {
		warn("topics (%d), such as %.64q, keep the longer retention that they had before the master was restored, until you change theirs", len(log.Spared), log.Spared[0])
	}
	losers := slices.SortedFunc(maps.Keys(clients.Lost), func(a, b string) int { return cmp.Or(cmp.Compare(clients.Lost[b], clients.Lost[a]), cmp.Compare(a, b)) })
	for _, id := range losers[:min(len(losers), shownLosers)] {
		warn("retention took %s from client %.64q", english.Plural(int(clients.Lost[id]), "message", ""), id)
	}
	if t := clients.Trouble; t != nil && r.topics.Now().Sub(t.Time) < troubleTime {
		warn("at %s, %s", t.Time.UTC().Format(time.RFC3339), t.Text)
	}
	if r.tenant != nil {
		r.tenant.Report(status)
	}
	return status
}
