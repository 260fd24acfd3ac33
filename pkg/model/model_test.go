package model_test

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

const (
	master = model.MasterPath
	plant  = master + "/Plant"
	line   = plant + "/Line"
	store  = plant + "/Stores/ToKafka"
	other  = master + "/Other"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// system is a master's tree, and the test that fails with it.
type system struct {
	*model.Tree
	t failer
}

// newSite has a plant whose line stores to one buffer, beside another connector.
func newSite(t failer) *system {
	s := &system{model.Empty(), t}
	s.do(command(&nodev1.Found{
		Authority: &nodev1.Authority{Certificate: []byte("certificate"), Key: []byte("private")},
		Admin:     &nodev1.User{Name: "admin", Role: model.RoleAdmin, TokenHash: []byte("admin")},
	}))
	s.do(change(
		put(line, "Connector", `{"archive":"cloud"}`),
		put(plant, "LocalCore", sets("cloud", store)),
		put(store, "Buffer", secret("hunter")),
		put(line+"/pump/flow", "Item", ""),
		put(other, "Connector", ""),
	))
	return s
}

func (s *system) do(c *nodev1.Command) model.Result {
	s.t.Helper()
	tree, result, err := model.Apply(s.Tree, c)
	if err != nil {
		s.t.Fatalf("%v: %v", c, err)
	}
	s.Tree = tree
	return result
}

func (s *system) refuses(c *nodev1.Command, class error, message string) {
	s.t.Helper()
	if tree, _, err := model.Apply(s.Tree, c); tree != s.Tree || !errors.Is(err, class) || !strings.Contains(err.Error(), message) {
		s.t.Fatalf("%v\ngot  %v\nwant %v: %s", c, err, class, message)
	}
}

func (s *system) id(path string) uint64 { return s.Get(path).ID }

func (s *system) issue(path, token string) *nodev1.Command {
	return command(&nodev1.IssueJoin{Component: s.id(path), TokenHash: []byte(token), Expires: timestamppb.New(noon.Add(time.Hour))})
}

func (s *system) join(path, token, key string) *nodev1.Command {
	return command(&nodev1.Join{Component: s.id(path), TokenHash: []byte(token), Key: []byte(key), Address: key + ":7420"})
}

// register reports items that have the ids after the component's last.
func (s *system) register(path string, names ...string) *nodev1.Command {
	r := &nodev1.RegisterItems{Component: s.id(path)}
	for i, name := range names {
		r.Items = append(r.Items, &nodev1.NewItem{Id: s.Get(path).Node.NextItem + uint64(i)*model.IDStep, Path: name})
	}
	return command(r)
}

func command(body any) *nodev1.Command {
	c := &nodev1.Command{Time: timestamppb.New(noon)}
	switch b := body.(type) {
	case *nodev1.Found:
		c.Body = &nodev1.Command_Found{Found: b}
	case *nodev1.Change:
		c.Body = &nodev1.Command_Change{Change: b}
	case *nodev1.FinishRemoval:
		c.Body = &nodev1.Command_FinishRemoval{FinishRemoval: b}
	case *nodev1.RegisterItems:
		c.Body = &nodev1.Command_RegisterItems{RegisterItems: b}
	case *nodev1.IssueJoin:
		c.Body = &nodev1.Command_IssueJoin{IssueJoin: b}
	case *nodev1.Join:
		c.Body = &nodev1.Command_Join{Join: b}
	case *nodev1.User:
		c.Body = &nodev1.Command_AddUser{AddUser: &nodev1.AddUser{User: b}}
	}
	return c
}

func change(edits ...*penstockv1.Edit) *nodev1.Command { return command(&nodev1.Change{Edits: edits}) }

func put(path, kind, properties string) *penstockv1.Edit {
	return &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_PUT, Path: path, Kind: kind, Properties: properties}
}

func set(path, patch string) *penstockv1.Edit {
	return &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_SET, Path: path, Properties: patch}
}

func move(from, to string) *penstockv1.Edit {
	return &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_MOVE, Path: from, NewPath: to}
}

func remove(path string, force bool) *penstockv1.Edit {
	return &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_REMOVE, Path: path, Force: force}
}

func sets(name string, stores ...string) string {
	return fmt.Sprintf(`{"data_store_sets":[{"name":%q,"stores":%s}]}`, name, strings.ReplaceAll(fmt.Sprintf("%q", stores), " ", ","))
}

func secret(password string) string {
	return fmt.Sprintf(`{"sink":{"mqtt":{"broker":"b","username":"u","password":%q}}}`, password)
}

func equal(t failer, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) { // as text, which spares converting the types
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func paths(objects []*model.Object) (list []string) {
	for _, o := range objects {
		list = append(list, o.Path)
	}
	return list
}

func actions(result model.Result) (list []string) {
	for _, d := range result.Differences {
		list = append(list, d.Action+" "+d.Path)
	}
	return list
}
