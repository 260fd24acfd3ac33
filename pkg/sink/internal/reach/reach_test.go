package reach

import (
	"context"
	"net"
	"testing"

	"penstock/pkg/sink/internal/sinktest"
)

// These faults cannot be had on loopback. The sinks' tests meet the others.
func TestExplainsFaultsOfTheNetwork(t *testing.T) {
	for said, cause := range map[string]error{
		"the name broker is not resolved: no such host": &net.DNSError{Name: "broker", Err: "no such host", IsNotFound: true},
		"broker:9092 does not answer":                   context.DeadlineExceeded,
	} {
		sinktest.Mentions(t, explainDial("broker:9092", &net.OpError{Op: "dial", Err: cause}), said)
	}
}
