package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/broker/session"
	"penstock/pkg/identity"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

func TestWhoMayDoWhat(t *testing.T) {
	const path = "/System/Core/Plant/Mq"
	now := time.Unix(1000, 0)
	tree, err := model.Patch(model.Empty(), []*nodev1.Delta{{Version: 1, Last: true, Objects: []*nodev1.Object{
		{Id: model.IDStep, Path: path + "/Line", Kind: "Topic", Properties: `{"mqtt_topic":"line/#"}`},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	p := &policy{path: path, byToken: map[string]*nodev1.User{}, catalog: TopicsOf(tree, &model.Object{Path: path})}
	for _, user := range []*nodev1.User{
		{Name: "admin", Role: "admin"}, {Name: "pump", Role: "pusher", Under: "/System/Core/Plant"}, {Name: "viewer", Role: "viewer"},
		{Name: "line", Role: "viewer", Under: path + "/Line"}, {Name: "stranger", Role: "admin", Under: "/System/Core/Other"},
		{Name: "revoked", Role: "admin", Revoked: true}, {Name: "expired", Role: "admin", Expires: timestamppb.New(now)},
	} {
		p.byToken[string(identity.Hash(user.Name+"'s"))] = user
	}
	closed, open := kind.Broker{}, kind.Broker{AllowAnonymous: true, AllowCleartextPasswords: true}
	listed := kind.Broker{AllowAnonymous: true, Permissions: []kind.Permission{
		{Users: []string{"*"}, Publish: []string{"from/{user}/#"}}, {Users: []string{"pump"}, Anonymous: true, Subscribe: []string{"to"}},
	}}
	as := func(name string) session.Login {
		return session.Login{Name: name, Password: name + "'s", Private: true}
	}
	const all, none = "{true []}", "{false []}"
	for _, c := range []struct {
		spec  kind.Broker
		login session.Login
		want  string
	}{
		{closed, session.Login{Private: true}, "allow_anonymous is off"},
		{open, session.Login{Name: "admin"}, `"" ` + all + all},
		{open, session.Login{Name: "admin", Password: "guess"}, "is wrong"},
		{open, session.Login{Name: "admin", Password: "pump's"}, "is wrong"},
		{open, session.Login{Password: "pump's"}, `"pump" ` + all + none},
		{closed, session.Login{Name: "admin", Password: "admin's"}, "without TLS"},
		{closed, as("admin"), all + all},
		{closed, as("viewer"), none + all},
		{closed, as("line"), none + "{false [line/#]}"},
		{closed, as("stranger"), "may use no topic"},
		{closed, as("revoked"), "is revoked"},
		{closed, as("expired"), "is expired"},
		{listed, as("admin"), all + all},
		{listed, as("pump"), "{false [from/pump/#]}{false [to]}"},
		{listed, as("stranger"), "may use no topic"},
		{listed, session.Login{}, none + "{false [to]}"},
	} {
		p.spec = &c.spec
		rights, err := p.Admit(c.login, now)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%q %v%v", rights.User, rights.Publish, rights.Subscribe)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s, want %s", c.login, got, c.want)
		}
	}
}
