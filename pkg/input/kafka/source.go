package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/push"
	"penstock/pkg/sink"
	sinkkafka "penstock/pkg/sink/kafka"
	"penstock/pkg/store"
	"penstock/pkg/wake"
)

// These headers say how a message is decoded, also when it is replayed from the shelf.
const (
	failoverHeader = "penstock-from-failover"
	joinedHeader   = "penstock-joined"
)

// source is an input.Source, Decoder and Prober.
type source struct {
	spec   *kind.KafkaInput
	path   string
	group  string
	echo   string
	router *push.Router
	state  *bbolt.DB
	gauges *gauges

	registries store.Registries
	// decoders has one for each cluster, since a schema's id holds only where it was issued.
	decoders []*input.Decoding
	joined   *input.Decoding
}

func specOf(o *model.Object) *kind.KafkaInput { return o.Spec.(*kind.KafkaInput) }

func open(o *model.Object, router *push.Router, state *bbolt.DB, g *gauges) (_ *source, err error) {
	spec, tree := specOf(o), router.Model.Tree()
	s := &source{spec: spec, path: o.Path, router: router, state: state, gauges: g}
	s.group = cmp.Or(spec.Group, fmt.Sprintf("penstock-%s-%d", tree.SystemID(), o.ID))
	if tags, ok := tree.TagsOf(o); ok {
		s.echo = echoOf(tree, tags)
	}
	if s.registries, err = store.OpenRegistries(spec.Sink()); err != nil {
		return nil, err
	}
	s.joined, err = input.NewDecoding(joinedDecoding(spec.Decoding), s.origin(sink.Primary))
	for _, cluster := range s.clusters() {
		decoder, decoderErr := input.NewDecoding(spec.Decoding, s.origin(cluster))
		s.decoders, err = append(s.decoders, decoder), cmp.Or(decoderErr, err)
	}
	return s, err
}

func (s *source) origin(cluster sink.Cluster) decode.Source {
	from := decode.Source{Path: s.path, Keys: &s.spec.KeyDecoding}
	if registry := s.registries[cluster]; registry != nil {
		from.Registry = registry
	}
	return from
}

// joinedDecoding takes a whole collection as one value.
func joinedDecoding(d kind.Decoding) kind.Decoding {
	joined := kind.Decoding{ValueType: kind.TypeString, Item: d.Item, Format: kind.FormatAuto, MaxPoints: d.MaxPoints, MaxItems: d.MaxItems}
	if d.ValueType == kind.TypeBytes {
		joined.ValueType = kind.TypeBytes
	}
	return joined
}

func (s *source) clusters() []sink.Cluster {
	if s.spec.Failover == nil {
		return []sink.Cluster{sink.Primary}
	}
	return []sink.Cluster{sink.Primary, sink.Failover}
}

// Close implements io.Closer.
func (s *source) Close() error {
	s.registries.Close()
	return nil
}

// Decode implements input.Decoder.
func (s *source) Decode(ctx context.Context, m *input.Message, into *input.Points) error {
	if hasHeader(m, joinedHeader) {
		return s.joined.Decode(ctx, m, into)
	}
	return s.decoders[s.clusterOf(m)].Decode(ctx, m, into)
}

// clusterOf gives an index in clusters.
func (s *source) clusterOf(m *input.Message) int {
	if len(s.decoders) > 1 && hasHeader(m, failoverHeader) {
		return 1
	}
	return 0
}

func hasHeader(m *input.Message, key string) bool {
	return slices.ContainsFunc(m.Headers, func(h sink.Header) bool { return h.Key == key })
}

// Probe implements input.Prober.
func (s *source) Probe(ctx context.Context) []sink.Finding {
	if s.spec.WriteOnly {
		return store.Probe(ctx, s.spec.Sink())
	}
	findings := append(sinkkafka.ProbeInput(ctx, s.spec, s.group), store.ProbeRegistries(ctx, s.spec.Sink())...)
	if email := s.spec.TombstoneEmail; email != nil {
		findings = append(findings, sink.Finding{Subject: "smtp " + email.Server, Err: sendMail(ctx, email), Note: "connected, and sent nothing"})
	}
	return findings
}

// Connect implements input.Source. It reads a failover cluster beside the first, since a producer that fails over leaves records in both.
func (s *source) Connect(ctx context.Context, feed *input.Feed) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	t, err := newTaker(s, feed, stop)
	if err != nil {
		return err
	}
	var readers, helpers sync.WaitGroup
	helpers.Go(func() { t.run(ctx) })
	if t.mailer != nil {
		helpers.Go(func() { t.mailer.run(ctx) })
	}
	health := &health{feed: feed, faults: make([]error, len(s.decoders)), heard: make([]bool, len(s.decoders))}
	for i, cluster := range s.clusters() {
		report := func(fault error) { health.report(ctx, i, fault) }
		readers.Go(func() {
			for again := true; again; again = wake.After(ctx, retryDelay) {
				if err := read(ctx, t, cluster, report); err != nil {
					report(err)
				}
			}
		})
	}
	readers.Wait()
	close(t.ended)
	helpers.Wait()
	return context.Cause(ctx)
}

// health tells the feed that the connection is lost once that to every cluster is.
type health struct {
	feed *input.Feed

	mu     sync.Mutex
	faults []error // by cluster
	heard  []bool
}

func (h *health) report(ctx context.Context, cluster int, fault error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	h.faults[cluster], h.heard[cluster] = fault, true
	warning := ""
	switch all := errors.Join(h.faults...); {
	case !slices.Contains(h.faults, nil):
		h.feed.Lost(all)
	case fault == nil || !slices.Contains(h.heard, false):
		if h.feed.Connected(); all != nil {
			warning = "one of its two clusters is not being read: " + all.Error()
		}
	}
	h.feed.Warn("clusters", warning)
}
