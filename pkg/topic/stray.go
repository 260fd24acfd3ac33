package topic

import (
	"fmt"
	"maps"
	"slices"

	"penstock/pkg/broker/topiclog"
)

// A stray is the backlog of a route that a restored master lacks. It takes no more messages, and waits for an heir:
// a route of the same name and filter, which it then follows through every change. Its label is strayLabel and the heir's id.
const strayLabel = "stray of "

func (t *Tenant) strand(id string, role topiclog.Role) topiclog.Role {
	role.Label, role.Ended = strayLabel, true
	t.strays[id], t.strayed = role, true
	return role
}

// bequeath gives a consumer that has lost its route, and the strays that followed it, which are no longer listed.
func (t *Tenant) bequeath(heir string, role topiclog.Role) map[string]topiclog.Role {
	all := map[string]topiclog.Role{heir: role}
	for id, stray := range t.strays {
		if stray.Label == strayLabel+heir {
			stray.Title = role.Title
			all[id] = stray
			delete(t.strays, id)
		}
	}
	return all
}

// withStrays puts a route for each stray ahead of its heir, and removes those that have drained.
func (t *Tenant) withStrays(routes []*route) []*route {
	for _, id := range slices.Sorted(maps.Keys(t.strays)) {
		role := t.strays[id]
		i := slices.IndexFunc(routes, func(r *route) bool {
			return role.Label == strayLabel+r.id || role.Label == strayLabel && r.heir == "" && r.name == role.Title && r.spec().MQTTTopic == role.Filter
		})
		if queuedFor(t.log.Consumer(id)) == 0 {
			t.log.Assign(nil, id)
			delete(t.strays, id)
		} else if i >= 0 {
			if role.Label == strayLabel {
				role.Label = strayLabel + routes[i].id
				t.strays[id] = role
				t.log.Assign(map[string]topiclog.Role{id: role})
			}
			routes = slices.Insert(routes, i, routes[i].forStray(id))
		}
	}
	return routes
}

func (r *route) forStray(id string) *route {
	return &route{
		tenant: r.tenant, object: r.object, head: r.head, topic: r.topic, name: r.name + ", from before the restore",
		id: id, heir: r.id, class: r.class, identity: r.identity, work: r.work,
		connection: r.connection, target: r.target, qos: r.qos, decoding: r.decoding, paused: r.paused, held: r.held,
	}
}

// unclaimed is what status says of the strays that have no heir.
type unclaimed struct {
	queued   uint64
	warnings []string
}

func (t *Tenant) noteUnclaimed() {
	var u unclaimed
	for id, role := range t.strays {
		if role.Label == strayLabel {
			queued := queuedFor(t.log.Consumer(id))
			u.queued += queued
			u.warnings = append(u.warnings, fmt.Sprintf("messages of %s wait (%d) for its %q, which the restored master lacks: put that back to deliver them", role.Filter, queued, role.Title))
		}
	}
	slices.Sort(u.warnings)
	t.unclaimed.Store(&u)
}

func queuedFor(c *topiclog.Consumer) uint64 {
	accepted, acked := c.Ledger()
	return accepted - acked
}
