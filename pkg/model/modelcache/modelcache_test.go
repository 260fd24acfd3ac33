package modelcache_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"penstock/pkg/model"
	"penstock/pkg/model/modelcache"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

type failer interface {
	Helper()
	Fatal(...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDB(t failer, dir string) *bbolt.DB {
	db, err := bbolt.Open(filepath.Join(dir, "node.db"), 0o600, &bbolt.Options{NoSync: true})
	check(t, err)
	return db
}

func founded(t failer) *model.Tree {
	found := &nodev1.Found{Authority: &nodev1.Authority{Certificate: []byte("certificate")}}
	tree, _, err := model.Apply(model.Empty(), &nodev1.Command{Body: &nodev1.Command_Found{Found: found}})
	check(t, err)
	return tree
}

func change(edit *penstockv1.Edit) *nodev1.Command {
	return &nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: []*penstockv1.Edit{edit}}}}
}

func holds(t failer, db *bbolt.DB, want *model.Tree) {
	t.Helper()
	_, tree, err := modelcache.Open(db)
	check(t, err)
	if got, want := tree.Delta(0, 0), want.Delta(0, 0); !slices.EqualFunc(got, want, func(a, b *nodev1.Delta) bool { return proto.Equal(a, b) }) {
		t.Fatal("got ", got, "\nwant", want)
	}
}

func randomCommand(t *rapid.T) *nodev1.Command {
	name := rapid.StringMatching(`[abc]`).Draw(t, "user")
	path := rapid.StringMatching(`/System/Core(/[ab]){1,2}`)
	operation := rapid.SampledFrom([]penstockv1.Operation{
		penstockv1.Operation_OPERATION_PUT, penstockv1.Operation_OPERATION_MOVE,
		penstockv1.Operation_OPERATION_REMOVE, penstockv1.Operation_OPERATION_UNSPECIFIED,
	}).Draw(t, "operation")
	if operation == penstockv1.Operation_OPERATION_UNSPECIFIED {
		user := &nodev1.User{Name: name, Role: model.RoleViewer, TokenHash: []byte(name)}
		return &nodev1.Command{Body: &nodev1.Command_AddUser{AddUser: &nodev1.AddUser{User: user}}}
	}
	return change(&penstockv1.Edit{
		Operation: operation, Path: path.Draw(t, "path"), NewPath: path.Draw(t, "to"), Force: rapid.Bool().Draw(t, "force"),
		Kind:       rapid.SampledFrom([]string{"Item", "Buffer", "Connector"}).Draw(t, "kind"),
		Properties: fmt.Sprintf(`{"description":%q}`, name),
	})
}

func TestHoldsWhatWasSaved(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		db := openDB(t, outer.TempDir())
		defer db.Close()
		cache, _, err := modelcache.Open(db)
		check(t, err)
		holds(t, db, model.Empty())
		tree := founded(t)
		for range 12 {
			tree, _, _ = model.Apply(tree, randomCommand(t)) // a refusal leaves it as it is
			switch rapid.IntRange(0, 2).Draw(t, "then") {
			case 0:
				check(t, cache.Save(tree))
				holds(t, db, tree)
			case 1: // arriving whole, a slice has no history to save from
				tree, err = model.Patch(model.Empty(), tree.Delta(0, 0))
				check(t, err)
			}
		}
	})
}

func TestKeepsTheLaterVersionAcrossARestart(t *testing.T) {
	dir, older := t.TempDir(), founded(t)
	newer, _, err := model.Apply(older, change(&penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_PUT, Path: "/System/Core/a", Kind: "Item"}))
	check(t, err)
	for _, tree := range []*model.Tree{newer, older} {
		db := openDB(t, dir)
		cache, _, err := modelcache.Open(db)
		check(t, err)
		check(t, cache.Save(tree))
		holds(t, db, newer)
		check(t, db.Close())
	}
}

func TestDamageNamesTheFile(t *testing.T) {
	db := openDB(t, t.TempDir())
	defer db.Close()
	cache, _, err := modelcache.Open(db)
	check(t, err)
	check(t, cache.Save(founded(t)))
	check(t, db.Update(func(tx *bbolt.Tx) error {
		log := tx.Bucket([]byte("model.v2"))
		first, _ := log.Cursor().First()
		return log.Bucket(first).Put([]byte{0xff}, []byte{0xff})
	}))
	if _, _, err := modelcache.Open(db); !strings.Contains(fmt.Sprint(err), db.Path()) {
		t.Errorf("got %v", err)
	}
}

func TestEditsDoNotPileUp(t *testing.T) {
	db := openDB(t, t.TempDir())
	defer db.Close()
	cache, _, err := modelcache.Open(db)
	check(t, err)
	tree, text := founded(t), strings.Repeat("x", 50_000)
	for i := range 200 {
		tree, _, err = model.Apply(tree, change(&penstockv1.Edit{
			Operation: penstockv1.Operation_OPERATION_PUT, Path: "/System/Core/a", Kind: "Item", Properties: fmt.Sprintf(`{"description":"%d%s"}`, i, text),
		}))
		check(t, err)
		check(t, cache.Save(tree))
		holds(t, db, tree)
	}
	check(t, db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > 1<<20 {
			t.Errorf("10 MB of edits to one object left %d bytes", tx.Size())
		}
		return nil
	}))
}
