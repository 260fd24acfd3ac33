// Package opcua is the input that subscribes to an OPC UA server. It takes the
// codec from gopcua, and keeps sessions and subscriptions itself: that library's
// client acknowledges values before they are stored, and does not publish again after a reconnect.
package opcua

import (
	"context"
	"fmt"
	"time"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/sink"
)

// Input is the actor of an OpcUaInput.
type Input struct {
	*input.Input
	keys string
	// silentSince is the start of an outage's time that is in no gap yet, or zero. It outlasts an edit, which leaves a gap too.
	silentSince time.Time
}

// Rest implements actor.Actor. The time while an input is disabled is no gap.
func (in *Input) Rest() { in.silentSince = time.Time{} }

// New makes the actor. Keys is the folder for the client certificates that this host makes.
func New(env input.Env, id uint64, keys string) *Input {
	in := &Input{keys: keys}
	in.Input = input.New(env, id, func(o *model.Object) (input.Source, error) { return in.source(o), nil })
	return in
}

func (in *Input) source(o *model.Object) *source {
	return &source{spec: o.Spec.(*kind.OpcUaInput), object: o, in: in}
}

// source is one version of an input's settings.
type source struct {
	spec   *kind.OpcUaInput
	object *model.Object
	in     *Input

	// wary says that a message could not be decoded, so that variables are read before they are subscribed to.
	wary bool
}

// Probe implements input.Prober.
func (s *source) Probe(ctx context.Context) []sink.Finding {
	server := "opc ua " + s.spec.Endpoint
	offered, err := s.discover(ctx)
	if err != nil {
		return []sink.Finding{{Subject: server, Err: err}}
	}
	door, err := s.choose(offered)
	findings := []sink.Finding{{Subject: server, Err: err, Note: "it offers " + describeEndpoints(offered)}}
	if err != nil {
		return findings
	}
	if door.needsTrust() {
		cert, err := s.checkServer(door.EndpointDescription)
		if err != nil {
			return append(findings, sink.Finding{Subject: "server certificate", Err: err})
		}
		findings = append(findings, sink.Finding{Subject: "server certificate", Note: "trusted: " + describeCertificate(cert)})
	}
	session, err := s.login(ctx, door)
	findings = append(findings, sink.Finding{Subject: "session", Err: err, Note: door.String()})
	if err != nil {
		return findings
	}
	defer session.close()
	variables, problems, err := session.plan(ctx, s.spec)
	if err == nil {
		err = session.findUnreadable(ctx, idsOf(variables), func(i int, code ua.StatusCode) { problems.add(variables[i].id, statusError{code}) })
	}
	if err == nil {
		err = problems.err(cannotSubscribe)
	}
	return append(findings, sink.Finding{Subject: "nodes", Err: err, Note: fmt.Sprintf("variables to subscribe to: %d", len(variables))})
}
