package opcua

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/model"
)

func TestASessionOutlastsTheRenewalsOfItsChannel(t *testing.T) {
	server := service.StartOpcUa(t, "--secure")
	spec := &kind.OpcUaInput{
		Endpoint: server.Endpoint, Timeout: time.Minute, SecurityPolicy: "auto", SecurityMode: "SignAndEncrypt",
		ServerFingerprint: fmt.Sprintf("% X", sha256.Sum256(server.Certificate(t))),
	}
	in, object := &Input{keys: t.TempDir()}, &model.Object{Path: "/Plc", Spec: spec}
	own, err := in.ClientCertificate(object)
	if err != nil {
		t.Fatal(err)
	}
	server.Trust(t, string(own))
	s, err := in.source(object).connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	for range 3 {
		if err := s.channel.Renew(t.Context()); err != nil {
			t.Fatal(err)
		}
		values, err := s.read(t.Context(), ua.AttributeIDValue, []*ua.NodeID{ua.NewStringNodeID(2, "Pump.State")})
		if err != nil || valueAs[string](values[0]) != "off" {
			t.Fatalf("read %v, %v", values, err)
		}
	}
}
