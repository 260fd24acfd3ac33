package session

import (
	"slices"
	"time"

	"penstock/pkg/broker/filter"
)

// Policy is one version of a broker's users and topic settings. It never changes.
type Policy interface {
	// Admit gives a login's rights, or a packet.Fault. It is asked again when the policy is replaced, and when the rights expire.
	Admit(Login, time.Time) (*Rights, error)
	// Active reports whether a user could still log in.
	Active(user string, now time.Time) bool
	Rules(topic string) Rules
}

// Login is what a client has shown.
type Login struct {
	Name, Password string
	// Private says that nobody else could read it on its way.
	Private bool
}

// Rights is what a client may do.
type Rights struct {
	// User is empty if the client is anonymous.
	User string
	// Admin lets it take over other users' sessions.
	Admin              bool
	Publish, Subscribe Topics
	// Expires is zero for never.
	Expires time.Time
}

// Topics is a set of topics.
type Topics struct {
	All     bool
	Filters []string
}

// Has reports whether the set has a topic, or any of a filter's.
func (t Topics) Has(topic string) bool {
	return t.All || slices.ContainsFunc(t.Filters, func(f string) bool { return filter.Overlap(f, topic) })
}

// Rules say how a topic is delivered. The zero value is plain MQTT.
type Rules struct {
	// Replay is how many stored messages a new subscription starts with.
	Replay uint64
	// MaxInflight and Rate, in messages a second, hold for each subscriber unless they are 0.
	MaxInflight, Rate int
	// Retry, unless 0, is how long a client of MQTT 3.1.1 may take to answer before a packet is sent again.
	Retry time.Duration
	// Upgrade delivers at the subscription's QoS, even if the publisher's was lower.
	Upgrade bool
}
