package topic

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
)

// maxStops bounds a search for loops, in which each prefix that a forward adds makes new topics.
const maxStops = 1 << 20

// stop is some topics of one broker. Its place is a Broker's path, or another broker's address.
type stop struct {
	place, topics string
	// from is the place that a subscription has just taken them from.
	from string
}

// hop is a forward or a subscription.
type hop struct {
	culprit
	from       stop
	to, target string
	subscribes bool
}

// graph has the hops of all brokers, so that it also sees a loop that runs through several.
type graph struct {
	tree    *model.Tree
	brokers []*model.Object
	all     []*hop
	leaving map[string][]*hop                // by place
	index   map[string]*filter.Index[[]*hop] // the same, by topics
	feeders map[string][]*model.Object       // the topics that have items, by place

	way     []*hop
	stops   []stop // before each hop of the way
	taken   map[*hop]int
	cleared map[stop]bool
}

func newGraph(tree *model.Tree) *graph {
	actors := tree.Actors() // among them all topics that pass messages on
	g := &graph{
		tree: tree, brokers: slices.DeleteFunc(slices.Clone(actors), func(o *model.Object) bool { return o.Kind != kind.BrokerKind }),
		leaving: map[string][]*hop{}, index: map[string]*filter.Index[[]*hop]{}, feeders: map[string][]*model.Object{}, taken: map[*hop]int{}, cleared: map[stop]bool{},
	}
	var broker *model.Object // which comes before its topics, and has no other below it
	for _, o := range actors {
		if o.Kind == kind.BrokerKind {
			broker = o
		} else if o.Kind == kind.TopicKind && !o.Ended() && broker != nil && model.Within(o.Path, broker.Path) { // an ended one gets no more
			g.add(broker, o)
		}
	}
	return g
}

func (g *graph) add(broker, o *model.Object) {
	spec := o.Spec.(*kind.Topic)
	if spec.Items != nil {
		g.feeders[broker.Path] = append(g.feeders[broker.Path], o)
	}
	own := stop{place: broker.Path, topics: spec.MQTTTopic}
	for i, target := range spec.ForwardToTopics {
		g.put(&hop{culprit{o, fmt.Sprint("forward_to_topics.", i)}, own, broker.Path, target, false})
	}
	for i, f := range spec.ForwardToExternalBrokers {
		g.put(&hop{culprit{o, fmt.Sprint("forward_to_external_brokers.", i)}, own, g.placeOf(broker, f.Connection), f.Topic, false})
	}
	if source := spec.SubscribeToExternalBroker; source != nil {
		own.place = g.placeOf(broker, source.Connection)
		g.put(&hop{culprit{o, "subscribe_to_external_broker"}, own, broker.Path, kind.SameTopic, true})
	}
}

func (g *graph) put(h *hop) {
	place := h.from.place
	if g.index[place] == nil {
		g.index[place] = &filter.Index[[]*hop]{}
	}
	alike, _ := g.index[place].Get(h.from.topics)
	g.index[place].Put(h.from.topics, append(alike, h))
	g.all, g.leaving[place] = append(g.all, h), append(g.leaving[place], h)
}

// addressOf gives one spelling of a connection's host and port, with localhost for all of loopback.
func addressOf(connection *model.Object) (host, port string) {
	u, err := url.Parse(connection.Spec.(*kind.Connection).MQTT.Broker)
	if err != nil {
		return connection.Path, ""
	}
	if port = cmp.Or(u.Port(), "8883"); u.Port() == "" && (u.Scheme == "tcp" || u.Scheme == "mqtt") {
		port = "1883"
	}
	return plainHost(u.Hostname()), port
}

func plainHost(host string) string {
	if ip := net.ParseIP(host); host == "" || ip.IsLoopback() || ip.IsUnspecified() {
		return "localhost"
	}
	return strings.ToLower(host)
}

// placeOf tells a Broker of the model by the addresses that it listens on. It looks up no names.
func (g *graph) placeOf(dialer *model.Object, connection string) string {
	host, port := addressOf(g.tree.Get(connection))
	for _, broker := range g.brokers {
		spec := broker.Spec.(*kind.Broker)
		for _, listen := range []string{spec.Listen, spec.ListenTLS} {
			h, p, _ := net.SplitHostPort(listen)
			if p == port && plainHost(h) == host && (host != "localhost" || g.tree.Host(broker).ID == g.tree.Host(dialer).ID) {
				return broker.Path
			}
		}
	}
	if host == "localhost" {
		return net.JoinHostPort(host, port) + " of " + g.tree.Owner(dialer.Path).Path
	}
	return net.JoinHostPort(host, port)
}

// findLoop looks only for those through some topics, unless that is nil.
func (g *graph) findLoop(through map[*model.Object]bool) *fault {
	for _, h := range g.all {
		if through != nil && !through[h.object] {
			continue
		} else if f := g.follow(h.from); f != nil {
			return f
		}
	}
	return nil
}

// follow goes every way that a message could.
func (g *graph) follow(at stop) *fault {
	if g.cleared[at] {
		return nil
	}
	for _, h := range g.hopsFrom(at) {
		topics := narrow(at.topics, h.from.topics)
		next := stop{place: h.to, topics: kind.Target(h.target, topics)}
		local := strings.HasPrefix(h.property, "forward_to_topics")
		if h.subscribes {
			next.from = at.place
		} else if next.topics == topics && (local || h.to == at.from) { // neither is forwarded
			continue
		}
		here := stop{place: at.place, topics: topics}
		if start := g.repeats(h); start >= 0 {
			return g.loop(start, here)
		} else if len(g.cleared) > maxStops {
			return &fault{[]culprit{h.culprit}, errors.New("the forwards branch so often that one message would reach a million topics")}
		}
		g.way, g.stops, g.taken[h] = append(g.way, h), append(g.stops, here), g.taken[h]+1
		if f := g.follow(next); f != nil {
			return f
		}
		g.way, g.stops, g.taken[h] = g.way[:len(g.way)-1], g.stops[:len(g.way)-1], g.taken[h]-1
	}
	g.cleared[at] = true
	return nil
}

// repeats gives the place in the way from which a hop would close a loop, or -1.
// A hop that keeps the name may come again after one that replaces it, since that starts afresh.
func (g *graph) repeats(h *hop) int {
	replaces := func(h *hop) bool { return !strings.HasSuffix(h.target, kind.SameTopic) }
	for i := len(g.way) - 1; i >= 0 && g.taken[h] > 0; i-- {
		if g.way[i] == h {
			return i
		} else if replaces(g.way[i]) && !replaces(h) {
			break
		}
	}
	return -1
}

func (g *graph) hopsFrom(at stop) (hops []*hop) {
	if _, wild := filter.Prefix(at.topics); wild {
		return slices.DeleteFunc(slices.Clone(g.leaving[at.place]), func(h *hop) bool { return !filter.Overlap(h.from.topics, at.topics) })
	}
	if index := g.index[at.place]; index != nil {
		index.Match(at.topics, func(found []*hop) { hops = append(hops, found...) })
	}
	return hops
}

func (g *graph) loop(start int, end stop) *fault {
	const named = 32
	f, names, home := &fault{}, []string{}, g.tree.BrokerOf(g.way[start].object.Path).Path
	for _, h := range g.way[start:] {
		f.culprits = append(f.culprits, h.culprit)
	}
	for _, s := range append(g.stops[start:], end) {
		if names = append(names, fmt.Sprintf("%.100s", s.topics)); s.place != home {
			names[len(names)-1] += " (on " + s.place + ")"
		}
	}
	if len(names) > named {
		names = slices.Replace(names, named-1, len(names)-1, "...")
	}
	f.err = fmt.Errorf("messages would go round in a loop: %s", strings.Join(names, " -> "))
	return f
}

// narrow gives the filter for what matches both of two that overlap.
func narrow(a, b string) string {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range min(len(x), len(y)) {
		switch {
		case x[i] == "#":
			return strings.Join(append(x[:i], y[i:]...), "/")
		case y[i] == "#":
			return strings.Join(x, "/")
		case x[i] == "+":
			x[i] = y[i]
		}
	}
	return strings.Join(x[:min(len(x), len(y))], "/")
}
