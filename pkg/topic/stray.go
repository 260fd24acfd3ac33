package topic

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"penstock/pkg/broker/topiclog"
	pb "penstock/proto/penstock/v1"
)

// A stray is the backlog of a route that a restored master lacks. It takes no more messages, and waits for an heir:
// a route of the same title and filter, which it then follows through every change. Its label is strayLabel and the heir's id.
const strayLabel = "stray of "

type stray struct {
	topiclog.Role
	id       string
	consumer *topiclog.Consumer
}

// strand deals with the consumers that are left with no route, and with the strays that followed them.
// If this era knew the route, it was removed by force, and they are given as gone. Otherwise they are changed to strays.
func (t *Tenant) strand(left, changed map[string]topiclog.Role, era uint64) (gone []string) {
	for id, role := range t.strays {
		if heir, ok := left[strings.TrimPrefix(role.Label, strayLabel)]; ok {
			left[id] = heir
			delete(t.strays, id)
		}
	}
	for id, role := range left {
		if role.Era != era {
			role.Label, role.Ended = strayLabel, true
			t.strays[id], changed[id] = role, role
		} else if gone = append(gone, id); queuedFor(t.log.Consumer(id)) > 0 {
			t.stage.env().Log.Warn("dropped what was queued for a route that was removed by force",
				"mqtt_topic", role.Filter, "route", role.Title, "messages", queuedFor(t.log.Consumer(id)))
		}
	}
	return gone
}

// adoptStrays gives a route to each stray that has an heir among the planned ones, and removes those that have drained.
func (t *Tenant) adoptStrays(planned map[uint64]family) {
	// A stray is listed by its heir's id, or else by what an heir must have.
	type claim struct{ heir, filter, title string }
	waiting := map[claim][]stray{}
	for id, role := range t.strays {
		s, c := stray{role, id, t.log.Consumer(id)}, claim{heir: strings.TrimPrefix(role.Label, strayLabel)}
		if c.heir == "" {
			c.filter, c.title = role.Filter, role.Title
		}
		if queuedFor(s.consumer) > 0 {
			waiting[c] = append(waiting[c], s)
		} else {
			t.log.Assign(nil, id)
			delete(t.strays, id)
		}
	}
	for head, f := range planned {
		count := len(f.routes)
		for _, r := range f.routes {
			adopted, like := waiting[claim{heir: r.id}], claim{filter: r.spec().MQTTTopic, title: r.title()}
			waiting[like] = slices.DeleteFunc(waiting[like], func(s stray) bool {
				if r.inbound || r.object.Ended() && !strings.HasPrefix(s.id, r.class) { // what has ended takes only its own topic's
					return false
				}
				s.Label += r.id
				t.strays[s.id], adopted = s.Role, append(adopted, s)
				t.log.Assign(map[string]topiclog.Role{s.id: s.Role})
				return true
			})
			for _, s := range adopted {
				f.routes, r.inherits = append(f.routes, r.forStray(s.id)), true
			}
		}
		if len(f.routes) > count { // the oldest backlog goes first
			slices.SortStableFunc(f.routes, func(a, b *route) int { return cmp.Compare(a.end(), b.end()) })
			planned[head] = f
		}
	}
	maps.DeleteFunc(waiting, func(c claim, _ []stray) bool { return c.heir != "" })
	unclaimed := slices.Concat(slices.Collect(maps.Values(waiting))...)
	slices.SortFunc(unclaimed, func(a, b stray) int { return strings.Compare(a.id, b.id) })
	t.unclaimed.Store(&unclaimed)
}

func (r *route) forStray(id string) *route {
	return &route{
		tenant: r.tenant, object: r.object, head: r.head, topic: r.topic, name: r.name + ", from before the restore",
		id: id, heir: r.id, class: r.class, identity: r.identity, work: r.work,
		connection: r.connection, target: r.target, qos: r.qos, decoding: r.decoding, paused: r.paused, held: r.held,
	}
}

// end is where in the log the route's backlog ends.
func (r *route) end() uint64 {
	if r.inbound {
		return math.MaxUint64
	}
	return r.tenant.log.Consumer(r.id).End()
}

// warnOfStrays names those that have no heir, and counts their messages.
func (t *Tenant) warnOfStrays(status *pb.ObjectStatus) (messages uint64) {
	count := 0
	for _, s := range *t.unclaimed.Load() {
		queued := queuedFor(s.consumer)
		if queued == 0 { // what was in flight at the restore got through
			continue
		}
		if messages, count = messages+queued, count+1; count <= named {
			status.Warnings = append(status.Warnings,
				fmt.Sprintf("messages of %s wait (%d) for its %q, which the restored master lacks: put that back to deliver them", s.Filter, queued, s.Title))
		}
	}
	if count > named {
		status.Warnings = append(status.Warnings, fmt.Sprintf("further backlogs wait (%d) for what the restored master lacks", count-named))
	}
	return messages
}

func queuedFor(c *topiclog.Consumer) uint64 {
	accepted, acked := c.Ledger()
	return accepted - acked
}
