package broker

import (
	"slices"
	"strings"
	"time"

	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/session"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/identity"
	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// defaultKeep is the retention of a topic that has no object, and the default of one that has.
const defaultKeep = 4 * 7 * 24 * time.Hour

// policy is what one version of the model says of a broker's clients and topics.
type policy struct {
	object  *model.Object
	era     uint64
	path    string
	spec    *kind.Broker
	catalog *Catalog
	users   []*nodev1.User
	byToken map[string]*nodev1.User
}

// newPolicy gives last, which may be nil, if nothing of it has changed.
func newPolicy(tree *model.Tree, broker *model.Object, last *policy) *policy {
	p := &policy{
		object: broker, era: tree.Era(), path: broker.Path, spec: broker.Spec.(*kind.Broker), catalog: TopicsOf(tree, broker),
		users: tree.Users(), byToken: map[string]*nodev1.User{},
	}
	if last != nil && p.object == last.object && p.era == last.era && slices.Equal(p.users, last.users) && p.catalog.Topics == last.catalog.Topics {
		return last
	}
	for _, user := range p.users {
		p.byToken[string(user.TokenHash)] = user
	}
	return p
}

func (p *policy) logLimits() topiclog.Limits {
	return topiclog.Limits{MaxSize: int64(p.spec.Journal.MaxSize), DropOldest: p.spec.Journal.WhenFull == kind.DropOldest, MaxTopics: p.spec.MaxTopics}
}

func (p *policy) sessionLimits() session.Limits {
	return session.Limits{MaxPacket: int(p.spec.MaxPacketSize), MaxSessions: p.spec.MaxSessions, MaxExpiry: p.spec.MaxSessionExpiry}
}

func (p *policy) retention(topic string) topiclog.Retention {
	o := p.catalog.Find(topic)
	if o == nil {
		return topiclog.Retention{Keep: defaultKeep, Era: p.era}
	}
	t := o.Spec.(*kind.Topic)
	return topiclog.Retention{Keep: t.Retention(), Volatile: t.RetentionPolicy == kind.DoNotPersist, Era: p.era}
}

// Rules implements session.Policy.
func (p *policy) Rules(topic string) session.Rules {
	o := p.catalog.Find(topic)
	if o == nil {
		return session.Rules{}
	}
	t := o.Spec.(*kind.Topic)
	return session.Rules{
		Replay: uint64(t.Replay()), MaxInflight: t.MaxInflightMessages, Rate: t.MaxDeliveryRatePerSecond,
		Retry: time.Duration(t.RetrySeconds) * time.Second, Upgrade: !t.DowngradeQoS,
	}
}

// Active implements session.Policy.
func (p *policy) Active(name string, now time.Time) bool {
	return slices.ContainsFunc(p.users, func(u *nodev1.User) bool { return u.Name == name && access.State(u, now) == access.Active })
}

// Admit implements session.Policy.
func (p *policy) Admit(login session.Login, now time.Time) (*session.Rights, error) {
	switch {
	case login.Password == "" && p.spec.AllowAnonymous:
		return p.rights(nil), nil
	case login.Password == "":
		return nil, packet.Faultf(packet.NotAuthorized, "it gave no password, and allow_anonymous is off: log in with a user's name and token")
	case !login.Private && !p.spec.AllowCleartextPasswords:
		return nil, packet.Faultf(packet.NotAuthorized, "it sent a password without TLS from another machine, and allow_cleartext_passwords is off")
	}
	user := p.byToken[string(identity.Hash(login.Password))]
	if user == nil || login.Name != "" && login.Name != user.Name {
		return nil, packet.Faultf(packet.BadLogin, "its user name or token is wrong")
	} else if state := access.State(user, now); state != access.Active {
		return nil, packet.Faultf(packet.BadLogin, "the token of user %s is %s", user.Name, state)
	}
	rights := p.rights(user)
	if !rights.Publish.All && !rights.Subscribe.All && len(rights.Publish.Filters)+len(rights.Subscribe.Filters) == 0 {
		return nil, packet.Faultf(packet.NotAuthorized, "user %s may use no topic of %s", user.Name, p.path)
	}
	return rights, nil
}

// rights gives those of a user, or for nil of an anonymous client: by the permissions that name it, or else by its role.
func (p *policy) rights(user *nodev1.User) *session.Rights {
	reaches := user != nil && model.Within(p.path, user.Under)
	r := &session.Rights{User: user.GetName(), Admin: reaches && user.Role == model.RoleAdmin}
	if user.GetExpires() != nil {
		r.Expires = user.Expires.AsTime()
	}
	named := false
	for _, entry := range p.spec.Permissions {
		if user == nil && entry.Anonymous || user != nil && slices.Contains(entry.Users, user.Name) || reaches && !r.Admin && slices.Contains(entry.Users, kind.AnyUser) {
			named = true
			r.Publish.Filters = appendOwn(r.Publish.Filters, entry.Publish, r.User)
			r.Subscribe.Filters = appendOwn(r.Subscribe.Filters, entry.Subscribe, r.User)
		}
	}
	switch {
	case named:
	case user == nil:
		r.Publish.All, r.Subscribe.All = true, true
	default:
		r.Publish, r.Subscribe = p.byRole(user, access.Push), p.byRole(user, access.View)
	}
	return r
}

// byRole gives all topics to a user who has a right at the broker, and otherwise those of the Topic objects at which it has.
func (p *policy) byRole(user *nodev1.User, right access.Right) (topics session.Topics) {
	caller := access.Caller{User: user}
	if topics.All = caller.May(right, p.path) == nil; topics.All || !model.Within(user.Under, p.path) {
		return topics
	}
	for o := range p.catalog.Within(user.Under) {
		if caller.May(right, o.Path) == nil {
			topics.Filters = append(topics.Filters, o.Spec.(*kind.Topic).MQTTTopic)
		}
	}
	return topics
}

// appendOwn puts a user's name into filters. No name has a slash or a wildcard.
func appendOwn(dst, filters []string, name string) []string {
	for _, f := range filters {
		dst = append(dst, strings.ReplaceAll(f, kind.OwnName, name))
	}
	return dst
}
