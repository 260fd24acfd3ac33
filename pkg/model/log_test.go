package model_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

func by(user, file string, c *nodev1.Command) *nodev1.Command {
	c.Author = &nodev1.Author{User: user, Files: strings.Fields(file)}
	return c
}

func within(path string, c *nodev1.Command) *nodev1.Command {
	c.GetChange().Under = path
	return c
}

func undo(id uint64) *nodev1.Command { return command(&nodev1.Change{Undo: id}) }

// logged applies a command, and gives its id in the log.
func (s *system) logged(c *nodev1.Command) uint64 {
	s.t.Helper()
	s.do(c)
	return s.Log()[0].Id
}

// content leaves out what an undo does not restore.
func content(tree *model.Tree) (text string) {
	for o := range tree.Walk("/") {
		if !tree.IsRemoving(o.Path) {
			text += fmt.Sprintln(o.Path, o.Kind, o.Properties)
		}
	}
	return text
}

func (s *system) restart() {
	var snapshot bytes.Buffer
	equal(s.t, s.WriteSnapshot(&snapshot), nil)
	tree, err := model.ReadSnapshot(bufio.NewReader(&snapshot))
	equal(s.t, err, nil)
	s.Tree = tree
}

func TestAnyEditIsUndone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSite(t)
		for range 10 {
			before := s.Tree
			if s.Tree, _, _ = model.Apply(s.Tree, change(randomEdit(t, s))); s.Tree == before || s.Log()[0].Id == before.Log()[0].Id {
				continue
			}
			id := s.Log()[0].Id
			for _, o := range s.Removals() {
				if len(before.Removals()) == 0 && rapid.Bool().Draw(t, "drained") {
					s.do(command(&nodev1.FinishRemoval{Id: o.ID}))
				}
			}
			undone, _, err := model.Apply(s.Tree, undo(id))
			// An undo is never forced, and what is being removed may be in a state that no edit can make.
			if strings.Contains(fmt.Sprint(err), "would have no store") || len(before.Removals()) > 0 && errors.Is(err, model.ErrInvalid) {
				continue
			}
			equal(t, err, nil)
			if checkTree(t, undone); len(before.Removals()) == 0 || s.Len() >= before.Len() { // what comes back is no longer being removed
				equal(t, content(undone), content(before))
			}
		}
	})
}

func TestUndoTakesBackOnlyWhatItsChangeWrote(t *testing.T) {
	s := newSite(t)
	first := s.logged(change(set(store, secret("second"))))
	s.do(change(set(store, `{"description":"kept"}`)))
	last := s.logged(by("ann", "", change(set(store, secret("third")))))
	s.restart()
	s.refuses(undo(first), model.ErrConflict, fmt.Sprintf("sink.mqtt.password changed in change %d by ann", last))
	s.do(undo(last))
	s.do(undo(first))
	equal(t, s.Get(store).Properties, `{"description":"kept","sink":{"mqtt":{"broker":"b","password":"hunter","username":"u"}}}`)

	id := s.id(line + "/pump/flow")
	removal := s.logged(change(remove(line+"/pump", false)))
	again := s.logged(undo(removal))
	equal(t, s.id(line+"/pump/flow"), id)
	s.refuses(undo(removal), model.ErrConflict, fmt.Sprint("change ", again))
	pushed := s.logged(s.register(line, "pump/speed"))
	s.refuses(undo(again), model.ErrConflict, fmt.Sprint("change ", pushed))
	s.refuses(undo(pushed), model.ErrInvalid, "pushes made these")
	s.refuses(undo(999), model.ErrNotFound, "no change 999")
	equal(t, strings.Contains(fmt.Sprint(s.do(undo(s.logged(change(remove(other, true))))).Notes), "no node"), true)
}

func TestUndoTellsAStoreThatItBroughtBackFromAnotherOfThatName(t *testing.T) {
	s, spare := newSite(t), plant+"/Spare"
	created := s.logged(change(put(spare, "Buffer", "")))
	s.do(undo(s.logged(change(remove(spare, true)))))
	_, _, err := model.Apply(s.Tree, undo(created))
	equal(t, err, nil)
	removal := s.logged(change(remove(spare, true)))
	s.do(change(put(spare, "Buffer", "")))
	s.refuses(undo(created), model.ErrConflict, fmt.Sprint("removed or moved in change ", removal))
}

func TestUndoGivesNoMoreRightsThanAnEdit(t *testing.T) {
	s, stores := newSite(t), model.Dir(store)
	s.refuses(within(stores, undo(s.logged(change(set(store, secret("new")), set(other, `{"description":"x"}`))))), model.ErrDenied, "would write outside")
	s.refuses(within(stores, undo(s.logged(change(set(store, secret("newer")))))), model.ErrDenied, "must give the secret again")
	s.do(within(stores, undo(s.logged(within(stores, change(move(store, stores+"/Renamed")))))))

	trust := &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_TRUST, Path: store}
	s.do(within(stores, undo(s.logged(change(set(store, `{"script":"return 1"}`))))))
	equal(t, s.Reach(store), stores)
	s.do(undo(s.logged(change(trust))))
	equal(t, s.Reach(store), stores)

	// A script that was replaced before the trust is not covered by it.
	replaced := s.logged(change(set(store, `{"script":"return 2"}`)))
	s.do(change(trust))
	s.do(undo(replaced))
	equal(t, s.Reach(store), stores)
	s.do(undo(s.logged(change(remove(stores, true)))))
	equal(t, s.Reach(store), stores)
}

func TestAStaleRevisionIsRefused(t *testing.T) {
	s, flow := newSite(t), line+"/pump/flow"
	revision := s.Lister()(s.Get(flow)).Revision
	from := func(edit *penstockv1.Edit) *nodev1.Command {
		edit.Revision = revision
		return change(edit)
	}
	s.do(by("ann", "a", from(put(flow, "Item", `{"units":"l"}`))))
	s.do(by("ann", "a", from(put(flow, "Item", `{"units":"m"}`))))
	s.refuses(by("bob", "a", from(put(flow, "Item", `{"description":"d"}`))), model.ErrConflict, "units changed in change 4 by ann")
	s.refuses(by("bob", "", from(remove(flow, false))), model.ErrConflict, "by ann")
	s.do(by("bob", "", from(set(flow, `{"description":"d"}`))))
	s.refuses(by("ann", "a", from(put(flow, "Item", `{"units":"m"}`))), model.ErrConflict, "description changed in change 5 by bob")
	s.do(by("ann", "a", from(put(flow, "Item", `{"description":"d","units":"n"}`))))
	s.do(by("bob", "", change(remove(line+"/pump", false))))
	s.refuses(by("ann", "a", from(put(flow, "Item", ""))), model.ErrConflict, "removed or moved in change 7 by bob")

	revision = "r00000000-1" // of another system
	s.do(by("ann", "a", from(put(flow, "Item", `{"units":"l"}`))))
	equal(t, len(s.do(by("bob", "b", from(put(flow, "Item", "")))).Notes), 1)
	revision = "7"
	s.refuses(from(put(flow, "Item", "")), model.ErrInvalid, "revision")
}

func TestScriptsAndPushesDoNotFlushTheLogWhichNoSliceHas(t *testing.T) {
	s := newSite(t)
	kept := s.logged(by("ann", "", change(set(other, `{"description":"kept"}`))))
	for i := range 1100 {
		s.do(s.register(line, fmt.Sprint("item", i)))
		write := change(set(line, fmt.Sprintf(`{"custom":{"string":"%d"}}`, i)))
		write.Author = &nodev1.Author{Node: line}
		s.do(write)
	}
	s.restart()
	equal(t, len(s.Log()), 2000+kept)
	equal(t, len(follow(t, model.Empty(), s.Tree, s.id(plant)).Log()), 0)
	s.do(undo(kept))
}

func TestAVeryLargeChangeIsLoggedButNotUndone(t *testing.T) {
	s := newSite(t)
	_, _, err := model.Apply(s.Tree, undo(1))
	equal(t, errors.Is(err, model.ErrInvalid), true)
	s.refuses(undo(s.logged(items(100_001))), model.ErrInvalid, "up to 100000 objects")
	equal(t, []any{s.Log()[0].Count, s.Log()[0].Root, len(model.Differences(s.Log()[0]))}, []any{100_002, line + "/many", 100})
}
