// Package mqtt is the source that subscribes to an MQTT broker.
package mqtt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"go.etcd.io/bbolt"

	"penstock/pkg/broker/filter"
	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/payload/registry"
	"penstock/pkg/sink"
	client "penstock/pkg/sink/mqtt"
)

// sizeHeader marks a message that was set aside with only the start of its payload.
const sizeHeader = "penstock.size"

// Host is what an input needs of its node.
type Host struct {
	// System tells this system from others whose objects have the same ids.
	System []byte
	// State keeps what each session has subscribed to.
	State *bbolt.DB
}

// source is an input.Source, Decoder and Prober.
type source struct {
	spec       *kind.MQTTInput
	subscriber *client.Subscriber
	registry   *registry.Client // nil unless there is one
	routes     filter.Index[*input.Decoding]
	session    session
	retained   retained
}

// Open is an input.Opener.
func (h Host) Open(o *model.Object) (_ input.Source, err error) {
	spec := o.Spec.(*kind.MQTTInput)
	s, from := &source{spec: spec, retained: newRetained(spec.Retained)}, decode.Source{Path: o.Path}
	if spec.SchemaRegistry != nil {
		if s.registry, err = registry.New(*spec.SchemaRegistry); err != nil {
			return nil, err
		}
		from.Registry = s.registry
	}
	request := client.Subscription{
		MQTTConnection: spec.MQTTConnection, ClientID: cmp.Or(spec.ClientID, h.clientID(o)), Window: uint16(spec.MaxInflight), AlwaysRetained: true,
	}
	if !spec.CleanSession {
		request.Expiry = spec.SessionExpiry
	}
	for _, r := range routesOf(spec) {
		decoder, err := input.NewDecoding(r.decoding, from)
		if err != nil {
			return nil, err
		}
		s.routes.Put(r.Unshared(), decoder)
		request.Filters = append(request.Filters, r.Filter)
	}
	s.session = session{db: h.State, key: fmt.Appendf(nil, "%q %q", spec.Broker, request.ClientID)}
	if s.subscriber, err = client.NewSubscriber(request); err != nil {
		return nil, err
	}
	return s, nil
}

// clientID outlasts a move and a new host. It has 23 letters and digits, which every broker takes.
func (h Host) clientID(o *model.Object) string {
	return fmt.Sprintf("penstock%x", sha256.Sum256(fmt.Appendf(nil, "%x %d", h.System, o.ID)))[:23]
}

// Close implements io.Closer.
func (s *source) Close() error {
	if s.registry != nil {
		s.registry.Close()
	}
	return nil
}

// Decode implements input.Decoder.
func (s *source) Decode(ctx context.Context, m *input.Message, into *input.Points) error {
	var decoder *input.Decoding
	s.routes.Match(m.Topic, func(d *input.Decoding) { decoder = d })
	switch {
	case decoder == nil: // it was queued for a subscription that has been removed since
		return input.ErrSkip
	case len(m.Payload) == 0 && !decoder.TakesEmpty(): // it clears a retained message
		return input.ErrSkip
	case len(m.Headers) > 0:
		return fmt.Errorf("too large: it had %s bytes, the limit is %d, and only its start is kept", m.Headers[0].Value, client.MaxDelivery)
	case s.spec.MaxPayload > 0 && kind.Size(len(m.Payload)) > s.spec.MaxPayload:
		return fmt.Errorf("too large: %d bytes exceed max_payload", len(m.Payload))
	}
	return decoder.Decode(ctx, m, into)
}

// Connect implements input.Source.
func (s *source) Connect(ctx context.Context, feed *input.Feed) error {
	if !s.spec.CleanSession && !s.session.loaded {
		if err := s.session.load(); err != nil {
			return err
		}
		s.subscriber.Stale, s.retained.had = s.session.stale(s.subscriber.Filters), s.session.had(s.subscriber.Filters)
	}
	defer s.retained.forget()
	return s.subscriber.Receive(ctx, &connection{source: s, ctx: ctx, feed: feed})
}

// Probe implements input.Prober.
func (s *source) Probe(ctx context.Context) []sink.Finding {
	findings := client.ProbeSubscription(ctx, s.subscriber.Subscription)
	if s.registry != nil {
		findings = append(findings, sink.Finding{Subject: "schema registry", Err: s.registry.Probe(ctx), Note: "it answers, and takes the login"})
	}
	return findings
}
