package payload_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"penstock/pkg/payload"
	"penstock/pkg/payload/registry"
	"penstock/pkg/payload/registry/registrytest"
	"penstock/pkg/vqt"
)

func startRegistry(t *testing.T, firstID int) (*registrytest.Server, *registry.Client) {
	server := registrytest.Start(t, registrytest.Options{Username: "key", Password: "secret", FirstID: firstID})
	client := must(registry.New(server.Settings()))
	t.Cleanup(client.Close)
	return server, client
}

func TestEachClusterFramesWithItsOwnID(t *testing.T) {
	primary, first := startRegistry(t, 1337)
	_, second := startRegistry(t, 1)
	e := must(payload.New(settings(custom("auto", `"string"`, `"source":"value"`)), payload.Target{Registry: true}))
	r := request(at("/a", vqt.StringValue("fooo")))
	r.Registry = first
	wantTexts(t, must(e.Encode(t.Context(), r)), "\x00\x00\x00\x05\x39\x08fooo")
	primary.SetDown(true)
	wantTexts(t, must(e.Encode(t.Context(), r)), "\x00\x00\x00\x05\x39\x08fooo")
	r.Registry = second
	wantTexts(t, must(e.Encode(t.Context(), r)), "\x00\x00\x00\x00\x01\x08fooo")
	r.Registry = nil
	if _, err := e.Encode(t.Context(), r); err == nil {
		t.Error("messages were framed with no registry")
	}
}

func TestSubjects(t *testing.T) {
	for properties, want := range map[string][]string{
		`{"encoding":"registry"}`:                  {"own-value", "plant-value"},
		`{"encoding":"registry","subject":"tags"}`: {"tags"},
	} {
		server, client := startRegistry(t, 1)
		r := request(at("/a", vqt.Value{}), row{item: &payload.Item{Path: "/b", Topic: "own"}}, row{})
		r.Registry = client
		if out := must(encoder(properties).Encode(t.Context(), r)); len(out.Messages) != 2 || !slices.Equal(server.Subjects(), want) {
			t.Errorf("%s: %d messages under %v", properties, len(out.Messages), server.Subjects())
		}
	}
}

func TestARegistrysFaultHoldsThePoints(t *testing.T) {
	server, client := startRegistry(t, 1)
	must(client.ID(t.Context(), "plant-value", `"int"`))
	e, r := encoder(`{"encoding":"registry"}`), request(at("/a", vqt.Value{}))
	r.Registry = client
	for _, status := range []int{http.StatusInternalServerError, http.StatusConflict} {
		server.SetDown(status == http.StatusInternalServerError)
		out, err := e.Encode(t.Context(), r)
		if refusal, ok := errors.AsType[*registry.Refusal](err); out != nil || !ok || refusal.Status != status {
			t.Errorf("got %v, %v; want HTTP %d", out, err, status)
		}
	}
	server.Delete("plant-value")
	if out := must(e.Encode(t.Context(), r)); len(out.Messages) != 1 {
		t.Errorf("once mended: %+v", out)
	}
}
