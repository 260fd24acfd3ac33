package session

import (
	"maps"
	"math"
	"slices"
	"strings"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/filter"
	"penstock/pkg/broker/packet"
	"penstock/pkg/kind"
	pb "penstock/proto/penstock/broker/v1"
)

// maxWeight bounds the memory of one session's subscriptions: about 30,000 filters, or fewer with wildcards.
const maxWeight = 16 << 20

func weightOf(name string) int {
	const entry = 512
	if _, wild := filter.Prefix(name); wild {
		return len(name) + entry*(2+strings.Count(name, "/"))
	}
	return len(name) + entry
}

func (s *session) put(sub *pb.Subscription) {
	if s.subscriptions[sub.Filter] == nil {
		s.weight += weightOf(sub.Filter)
	}
	s.subscriptions[sub.Filter] = sub
	s.index.Put(sub.Filter, sub)
}

// matching adds the subscriptions that cover a topic.
func (s *session) matching(subs []*pb.Subscription, topic string) []*pb.Subscription {
	s.index.Match(topic, func(sub *pb.Subscription) { subs = append(subs, sub) })
	return subs
}

// refusal says why the client may not have a filter, or gives Success.
func (c *conn) refusal(name string) packet.Code {
	switch s := c.session; {
	case kind.CheckFilter(name) != nil:
		return packet.BadFilter
	case strings.HasPrefix(name, "$share/"):
		return packet.NoSharedSubscriptions
	case !c.rights.Subscribe.Has(name):
		return packet.NotAuthorized
	case s.subscriptions[name] == nil && (s.weight+weightOf(name) > maxWeight || s.durable() && c.server.crowded()):
		return packet.QuotaExceeded
	}
	return packet.Success
}

func (c *conn) subscribe(f packet.Frame) error {
	request, err := packet.DecodeSubscribe(c.version, f)
	if err != nil {
		return err
	}
	replays, err := c.findReplays(request.Subscriptions)
	if err != nil {
		return err
	}
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	codes, save := make([]byte, len(request.Subscriptions)), change{}
	// A set, since many filters may cover the same topics.
	retained := map[uint64]bool{}
	for i, o := range request.Subscriptions {
		if code := c.refusal(o.Topic); code != packet.Success {
			codes[i] = byte(code)
			c.server.report("%s may not subscribe to %.64q (reason code %#x)", c, o.Topic, byte(code))
			continue
		}
		sub := &pb.Subscription{Filter: o.Topic, Qos: uint32(o.QoS), NoLocal: o.NoLocal, RetainAsPublished: o.RetainAsPublished}
		if id := request.Properties.SubscriptionIdentifier; id != nil {
			sub.Identifier = uint32(*id)
		}
		s.subscribe(sub, o.RetainHandling, replays, retained)
		if codes[i] = o.QoS; s.durable() {
			save[s.keyOf(sub.Filter)] = marshal(sub)
		}
	}
	if len(retained) > 0 {
		s.retained = slices.AppendSeq(s.retained, maps.Keys(retained))
		slices.Sort(s.retained)
		s.retained, s.relisted = slices.Compact(s.retained), true
	}
	return c.answer(packet.AppendSuback(nil, c.version, request.PacketID, codes), nil, save)
}

// findReplays gives the first message to replay, for each topic of the new subscriptions that has any. It may read the disk for long.
func (c *conn) findReplays(options []v5.SubOptions) (map[string]uint64, error) {
	log, s := c.server.Topics, c.session
	// What was published before the subscription must not seem to come after it.
	if err := log.Flush(c.ctx); err != nil {
		return nil, err
	}
	counts := map[string]uint64{}
	for _, o := range options {
		s.mu.Lock()
		fresh, policy, rights := s.subscriptions[o.Topic] == nil && c.refusal(o.Topic) == packet.Success, c.policy, c.rights
		s.mu.Unlock()
		if !fresh {
			continue
		}
		for _, t := range log.Topics(o.Topic) {
			if count := policy.Rules(t.Name).Replay; count > 0 && t.Messages > 0 && rights.Subscribe.Has(t.Name) {
				counts[t.Name] = count
			}
		}
	}
	return log.Last(c.ctx, counts)
}

// subscribe adds or replaces a subscription, lines up its replays, and adds the retained messages that it starts with.
func (s *session) subscribe(sub *pb.Subscription, retainHandling byte, replays map[string]uint64, retained map[uint64]bool) {
	log, old := s.server.Topics, s.subscriptions[sub.Filter]
	end := log.Watch(s.watch, sub.Filter, math.MaxUint64)
	if s.catchUp(); !s.at.Behind() {
		s.at.Next = max(s.at.Next, end)
	}
	if sub.From = end; old != nil {
		sub.From = old.From
	}
	s.put(sub)
	wantsRetained := retainHandling == v5.RetainSendOnSubscribe || retainHandling == v5.RetainSendOnSubscribeIfNew && old == nil
	for _, t := range log.Topics(sub.Filter) {
		first := end // of the topic's messages that it gets anyway
		if start, found := replays[t.Name]; found && old == nil {
			l := s.lane(t.Name, s.at.Next)
			if l.Next < l.ReplayEnd { // an earlier replay has yet to end
				start = min(start, max(l.Next, l.ReplayFrom))
			}
			l.Next, l.ReplayFrom, l.ReplayEnd, first = min(l.Next, start), start, end, start
		}
		if wantsRetained && t.Retained != 0 && t.Retained < first {
			retained[t.Retained] = true
		}
	}
}

func (c *conn) unsubscribe(f packet.Frame) error {
	request, err := packet.DecodeUnsubscribe(c.version, f)
	if err != nil {
		return err
	}
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	codes, save := make([]byte, len(request.Topics)), change{}
	for i, name := range request.Topics {
		if s.subscriptions[name] == nil {
			codes[i] = byte(packet.NoSubscription)
			continue
		}
		s.server.Topics.Unwatch(s.watch, name)
		s.index.Delete(name)
		delete(s.subscriptions, name)
		if s.weight -= weightOf(name); s.durable() {
			save[s.keyOf(name)] = nil
		}
	}
	maps.DeleteFunc(s.lanes, func(topic string, _ *lane) bool { return len(s.matching(nil, topic)) == 0 })
	return c.answer(packet.AppendUnsuback(nil, c.version, request.PacketID, codes), nil, save)
}
