package mqtt

import (
	"hash/maphash"
	"slices"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	client "penstock/pkg/sink/mqtt"
)

// maxTopics bounds the topics whose last payload is remembered. The retained messages of others count as new.
const maxTopics = 1 << 18

// retained tells the retained messages that are news from those that each connection brings again.
type retained struct {
	mode string
	seed maphash.Seed
	// last has the hash of each topic's last payload, by the topic's.
	last map[uint64]uint64
	// had are the filters that the session had before this run. They count for its first connection, which fills last.
	had []string
}

func newRetained(mode string) retained {
	return retained{mode: mode, seed: maphash.MakeSeed(), last: map[uint64]uint64{}}
}

func (r *retained) isOld(d *client.Delivery) bool {
	if !d.Retained || r.mode != kind.RetainedOnce {
		return d.Retained && r.mode == kind.RetainedNever
	}
	if last, seen := r.last[maphash.String(r.seed, d.Topic)]; seen {
		return last == maphash.Bytes(r.seed, d.Payload)
	}
	return d.Repeated && slices.ContainsFunc(r.had, func(f string) bool { return filter.Match(f, d.Topic) })
}

// forget follows a lost connection. That has marked the items bad, so each retained message is news again.
func (r *retained) forget() {
	clear(r.last)
	r.had = nil
}

// note takes every message, since one that is retained reaches its present subscribers with no mark.
func (r *retained) note(d *client.Delivery) {
	if r.mode != kind.RetainedOnce {
		return
	}
	topic := maphash.String(r.seed, d.Topic)
	if len(r.last) >= maxTopics {
		if _, seen := r.last[topic]; !seen {
			return
		}
	}
	r.last[topic] = maphash.Bytes(r.seed, d.Payload)
}
