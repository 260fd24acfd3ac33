package model

import (
	"cmp"
	"fmt"
	"slices"

	"penstock/pkg/kind"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// undoing is the reversal of one change. It makes ordinary edits, so that all their checks hold.
type undoing struct {
	*draft
	change *nodev1.Record
	steps  []*nodev1.Step
	// finished has the records by which the master ended the removals that the change began.
	finished map[*nodev1.Record]bool
	// properties has, by id, what each object that stays or comes back must have.
	properties map[uint64]string
	leases     leases
}

func (d *draft) undo(id uint64) ([]*penstockv1.Edit, error) {
	r := d.log.find((*nodev1.Record).GetId, id)
	if r == nil {
		return nil, NoRecord(id)
	}
	detail := detailOf(r)
	if len(detail.Steps) == 0 {
		return nil, Invalid("change %d cannot be undone: %s", id, whyFinal(r))
	}
	d.undoing = true
	u := undoing{draft: d, change: r, finished: map[*nodev1.Record]bool{}, properties: map[uint64]string{}}
	u.steps, u.leases = u.withRemovals(detail.Steps), d.leases()
	if err := u.check(); err != nil {
		return nil, err
	}
	var moves []*penstockv1.Edit
	for _, moved := range slices.Backward(detail.Differences) {
		if moved.Action == "moved" {
			moves = append(moves, &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_MOVE, Path: moved.Path, NewPath: moved.OldPath})
		}
	}
	// Moves put the sets right by themselves, even those that the author may not edit.
	if err := u.make(moves); err != nil {
		return nil, err
	}
	edits := u.edits()
	if err := u.make(edits); err != nil {
		return nil, err
	}
	u.keepRemovals()
	return edits, u.finish()
}

func whyFinal(r *nodev1.Record) string {
	switch r.Action {
	case ActionUser:
		return "a token that has ended never counts again, so use `ctl user` to add, renew or remove the user"
	case actionToken, actionJoin, actionCluster, actionAddress:
		return "it concerns a node, and a key that was revoked never counts again; `ctl token` and `ctl replace` let in another node"
	case actionAttach:
		return "the log keeps no attachment's content, so use `ctl attach`"
	case actionItems:
		return "pushes made these items, and `ctl rm` removes them"
	}
	return fmt.Sprintf("the log can undo only its latest changes, of up to %d objects and %s each", maxSteps, kind.Size(maxDetail))
}

// withRemovals adds the steps of the finished removals.
func (u undoing) withRemovals(steps []*nodev1.Step) []*nodev1.Step {
	byID := map[uint64]*nodev1.Step{}
	for _, s := range steps {
		byID[stepID(s)] = s
	}
	for _, s := range slices.Clone(steps) {
		if !s.After.GetRemoving() || u.ByID(s.After.Id) != nil {
			continue
		}
		for _, later := range u.log[byPeople] {
			if later.Id < u.change.Id || later.Action != actionRemoval || u.finished[later] || u.past.step(later, s.After.Id) == nil {
				continue
			}
			u.finished[later] = true
			for _, end := range detailOf(later).Steps {
				if begun := byID[stepID(end)]; begun != nil {
					begun.After = end.After
				} else {
					steps, byID[stepID(end)] = append(steps, end), end
				}
			}
		}
	}
	return slices.DeleteFunc(steps, func(s *nodev1.Step) bool { return s.Before == nil && s.After == nil })
}

// check refuses if anything that the undo would write has changed since.
func (u undoing) check() error {
	written := map[uint64]*nodev1.Step{}
	for _, s := range u.steps {
		written[stepID(s)] = s
	}
	for _, s := range u.steps {
		path, cause := u.obstacle(s, written)
		if cause == "" {
			continue
		} else if !Within(path, u.under) {
			return u.outside()
		}
		return Refuse(ErrConflict, "change %d cannot be undone, because of %s: %s. Undo that first, or edit by hand", u.change.Id, path, cause)
	}
	return nil
}

func (u undoing) outside() error {
	return Refuse(ErrDenied, "undoing change %d would write outside %s: ask an admin who may", u.change.Id, u.under)
}

// obstacle says what keeps a step from being reversed, if anything, and notes the properties that would reverse it.
func (u undoing) obstacle(s *nodev1.Step, written map[uint64]*nodev1.Step) (path, cause string) {
	since := func(o *Object) string { return "it was created or changed in " + cite(u.past.at(o.Version)) }
	moved := s.Before != nil && s.After != nil && s.Before.Path != s.After.Path
	if s.After == nil || moved {
		if o := cmp.Or(u.Get(s.Before.Path), u.ByID(s.Before.Id)); o != nil && (written[o.ID] == nil || written[o.ID].After == nil) {
			return o.Path, since(o)
		}
		// Or the undo would put folders in place of its ancestors.
		if r := u.past.vacating(Dir(s.Before.Path)); r.GetId() > u.change.Id && u.Get(Dir(s.Before.Path)) == nil && !u.finished[r] {
			return Dir(s.Before.Path), "it was removed or moved in " + cite(r)
		}
	}
	if s.After == nil {
		u.properties[s.Before.Id] = s.Before.Properties
		return "", ""
	}
	o := u.standIn(s.After)
	if o == nil || o.Path != s.After.Path && (moved || s.Before == nil) {
		return s.After.Path, "it was removed or moved in " + cite(u.past.vacating(s.After.Path))
	}
	clashes := differing(s.After, o.logged())
	if s.Before != nil {
		u.properties[s.Before.Id], clashes = revert(s.Before.Properties, s.After.Properties, o.Properties)
		if o.Removing != s.After.Removing {
			clashes = append(clashes, "removing")
		}
	}
	if len(clashes) > 0 {
		if c := u.past.clashWith(o, u.change.Version, clashes, func(*nodev1.Record) bool { return false }); c != nil {
			return o.Path, c.String()
		}
		return o.Path, since(o)
	}
	if s.Before == nil { // it goes, with all below it
		for child := range u.paths.children(o.Path) {
			if written[child.ID] == nil && !child.Removing {
				return child.Path, since(child)
			}
		}
		if string(o.Kind) != s.After.Kind {
			return o.Path, since(o)
		} else if attached := u.Attachments(o); len(attached) > 0 {
			return o.Path, fmt.Sprintf("it has got the attachment %q since", attached[0].Name)
		}
	}
	return "", ""
}

// standIn finds an object, or the one with a new id that an undo has brought back in its place.
func (u undoing) standIn(was *nodev1.Object) *Object {
	o := u.before.Get(was.Path)
	if u.before.ByID(was.Id) != nil || o == nil || string(o.Kind) != was.Kind {
		return u.ByID(was.Id)
	}
	for r := u.past.at(o.Version); u.past.step(r, o.ID) != nil; r = u.past.at(u.past.step(r, o.ID).Before.GetVersion()) {
		if u.past.step(r, o.ID).Before == nil && r.Action == actionUndo {
			return u.ByID(o.ID)
		}
	}
	return nil
}

// edits gives what is left to do after the moves.
func (u undoing) edits() []*penstockv1.Edit {
	var puts []*penstockv1.Edit
	going := map[string]bool{}
	for _, s := range u.steps {
		var o *Object
		if s.After != nil {
			o = u.standIn(s.After)
		}
		put := &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_PUT, Kind: s.Before.GetKind(), Properties: u.properties[s.Before.GetId()]}
		switch k := kind.Name(put.Kind); {
		case o == nil:
			// A store's or component's id has a ledger, which was closed.
			if put.Path = s.Before.Path; !k.IsStore() && !k.IsComponent() && !u.leasedElsewhere(s.Before.Id, put.Path) {
				put.Id = s.Before.Id
			}
		case s.Before == nil || s.Before.Removing && !s.After.Removing:
			going[o.Path] = true
			continue
		case o.Properties == put.Properties && o.Removing == s.Before.Removing && s.Before.Kind == s.After.Kind:
			continue
		default:
			if put.Path = o.Path; s.Before.Kind == s.After.Kind {
				put.Kind = string(o.Kind) // a push may have made the folder an item
			}
			if o.Removing && s.Before.Removing { // a put would cancel the removal
				going[o.Path] = true
			}
		}
		puts = append(puts, put)
	}
	var early, late []*penstockv1.Edit
	for _, s := range u.steps {
		if s.After == nil {
			continue
		}
		if o := u.standIn(s.After); going[o.Path] && !hasAncestorIn(going, o.Path) {
			remove := &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_REMOVE, Path: o.Path}
			if s.Before == nil { // its path may be needed
				early = append(early, remove)
			} else {
				late = append(late, remove)
			}
		}
	}
	return slices.Concat(early, puts, late)
}

// leasedElsewhere is true if another component has taken the place of an item's owner. Stores would distrust that id from it.
func (u undoing) leasedElsewhere(id uint64, path string) bool {
	holder := u.leases.holder(id)
	return holder != nil && holder.ComponentID() != u.Owner(path).ID
}

func hasAncestorIn(paths map[string]bool, path string) bool {
	return path != "/" && (paths[Dir(path)] || hasAncestorIn(paths, Dir(path)))
}

func (u undoing) make(edits []*penstockv1.Edit) error {
	for _, edit := range edits {
		if !Within(edit.Path, u.under) || edit.NewPath != "" && !Within(edit.NewPath, u.under) {
			return u.outside()
		}
	}
	if err := u.draft.change(edits); err != nil {
		return fmt.Errorf("change %d cannot be undone: %w", u.change.Id, err)
	}
	return nil
}

// keepRemovals marks again what other changes are removing, since cancelling one removal cancels all below it.
func (u undoing) keepRemovals() {
	cancelled := map[uint64]bool{}
	for _, s := range u.steps {
		cancelled[stepID(s)] = s.After.GetRemoving() && !s.Before.GetRemoving()
	}
	for _, shared := range u.before.sharedWhere(isRemoving) {
		for was := shared; was != nil; was = u.before.Get(Dir(was.Path)) {
			if o := u.ByID(was.ID); was.Removing && !cancelled[was.ID] && o != nil && !o.Removing {
				u.markRemoving(o, true)
			}
		}
	}
}

// finish gives back what edits cannot, and says what stays lost.
func (u undoing) finish() error {
	removed := false
	for _, s := range u.steps {
		if s.Before == nil {
			continue
		}
		o, old := u.Get(s.Before.Path), &Object{Spec: &kind.Folder{}}
		if s.After != nil {
			o, old = u.standIn(s.After), cmp.Or(u.before.ByID(s.After.Id), old)
		}
		if o == nil {
			continue
		}
		if s.After == nil {
			removed, o = true, u.revive(o, s.Before)
		}
		// A script that comes back is confined as it was, and so is one whose trust is undone.
		reach := s.Reach
		if !Within(o.Path, reach) {
			reach = o.Path
		}
		if (steers(old, o) || s.Before.ConfinedTo != s.After.GetConfinedTo()) && len(reach) > len(u.Reach(o.Path)) {
			if !Within(o.Path, u.under) {
				return u.outside()
			}
			u.confine(o, reach)
		} else if s.Before.ConfinedTo != s.After.GetConfinedTo() && len(o.ConfinedTo) > len(s.Before.ConfinedTo) && s.After != nil {
			u.note("%s stays confined to %s, until `ctl trust`", o.Path, o.ConfinedTo)
		}
	}
	if removed {
		u.note("attachments of removed objects do not come back")
	}
	return nil
}

func (u undoing) revive(o *Object, was *nodev1.Object) *Object {
	switch {
	case o.Kind == kind.ArchiveKind:
		return u.reviveArchive(o, was)
	case o.Kind.IsStore():
		u.note("%s comes back empty, with a new id: a backlog that was dropped, its ledger and its iter.state do not come back", o.Path)
	case o.Kind.IsComponent():
		u.note("%s comes back with a new id and no node: its former node stays revoked, so join one from an empty folder with `ctl token`; "+
			"`ctl journal dump` recovers the points of the former", o.Path)
	case len(was.Aliases)+len(was.FormerPaths) > 0:
		aliased := *o
		aliased.former = formerOf(was)
		u.put(&aliased)
		return &aliased
	}
	return o
}

func (u undoing) note(format string, args ...any) {
	u.notes = append(u.notes, fmt.Sprintf(format, args...))
}
