package access_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

func TestAPassServesOneNodeOnce(t *testing.T) {
	admin := &nodev1.User{Name: "admin", Role: model.RoleAdmin}
	token := access.IssueToken(admin)
	tree, _, err := model.Apply(model.Empty(), &nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{Admin: admin}}})
	if err != nil {
		t.Fatal(err)
	}
	gate := func(node uint64) access.Gate { return access.Gate{Node: node, Now: time.Now} }
	first, err := gate(1).Admit(t.Context(), tree, []string{"Bearer " + token})
	if err != nil {
		t.Fatal(err)
	}
	if own, err := access.PassFor(2).GetRequestMetadata(first); len(own) > 0 || err != nil {
		t.Errorf("a node's own call got %v, %v", own, err)
	}
	headers, err := access.PassFor(2).GetRequestMetadata(access.OnBehalf(first))
	pass := headers[access.Header]
	if err != nil || strings.Contains(pass, token) {
		t.Fatalf("got %q, %v", pass, err)
	}
	second, err := gate(2).Admit(t.Context(), tree, []string{pass})
	if err != nil {
		t.Fatal(err)
	}
	if caller, _ := access.Identify(second, tree); caller.User.GetName() != "admin" || !caller.Relayed {
		t.Errorf("the far node saw %+v", caller)
	}
	if _, err := access.PassFor(3).GetRequestMetadata(access.OnBehalf(second)); err == nil {
		t.Error("a pass was passed on")
	}
	for _, bad := range []string{pass, pass[:48], "Pass", "Pass !", ""} {
		if _, err := gate(3).Admit(t.Context(), tree, []string{bad}); !errors.Is(err, access.ErrUnknown) {
			t.Errorf("%q at another node gave %v", bad, err)
		}
	}
}
