package model

import (
	"slices"
	"strconv"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// Result is what a command did.
type Result struct {
	// Version is the tree's afterwards.
	Version uint64
	// Differences are those of a Change or a FinishRemoval.
	Differences []*penstockv1.Difference
	// Skipped are the items of a RegisterItems that can never be registered:
	// another kind of object has their path, or another item their id.
	Skipped []*nodev1.NewItem
	// Node is the id of the node that a Found, IssueJoin or Recover is about.
	Node uint64
	// Edits are those of a Change, or those that an undo came to.
	Edits []*penstockv1.Edit
	// Notes say what a Change overwrote, or could not bring back.
	Notes []string
}

// Apply gives the tree after a command. If the command fails or changes
// nothing, that is the tree it was given.
func Apply(t *Tree, command *nodev1.Command) (*Tree, Result, error) {
	// Versions follow the clock, so that a master restored from an old copy does
	// not reuse a number that a component knows with other content.
	d := t.draft(max(t.version+1, command.GetAdvance().GetPast()+1, uint64(max(command.GetTime().AsTime().UnixMicro(), 0))))
	d.author = command.GetAuthor()
	result, err := d.apply(command)
	if err != nil {
		return t, Result{Version: t.version}, err
	}
	if d.settleCounts(); d.revision.touches() > 0 || d.revision.registry || d.attachments != t.attachments {
		d.record(command)
		t = d.commit()
	}
	result.Version = t.version
	return t, result, nil
}

func (d *draft) apply(command *nodev1.Command) (result Result, err error) {
	if founded := d.revision.since != 0; founded && command.GetFound() != nil {
		return result, Refuse(ErrExists, "the system is founded already")
	} else if !founded && command.GetFound() == nil {
		return result, Invalid("the system is not founded yet")
	}
	switch body := command.GetBody().(type) {
	case *nodev1.Command_Found:
		result.Node, err = d.found(body.Found)
	case *nodev1.Command_Change:
		d.under, d.overwrite = body.Change.GetUnder(), body.Change.GetOverwrite()
		if result.Edits = body.Change.GetEdits(); body.Change.GetUndo() == 0 {
			err = d.change(result.Edits)
		} else if len(result.Edits) > 0 {
			err = Invalid("a change that undoes another can have no edits of its own")
		} else {
			result.Edits, err = d.undo(body.Change.Undo)
		}
		result.Differences, result.Notes = d.differences, d.allNotes()
	case *nodev1.Command_FinishRemoval:
		err = d.finishRemoval(body.FinishRemoval)
		result.Differences = d.differences
	case *nodev1.Command_RegisterItems:
		result.Skipped, err = d.registerItems(body.RegisterItems)
	case *nodev1.Command_IssueJoin:
		result.Node, err = d.issueJoin(body.IssueJoin, command.GetTime().AsTime())
	case *nodev1.Command_Join:
		err = d.join(body.Join, command.GetTime().AsTime())
	case *nodev1.Command_Announce:
		err = d.announce(body.Announce.GetComponent(), body.Announce.GetAddress())
	case *nodev1.Command_AddUser:
		err = d.addUser(body.AddUser.GetUser())
	case *nodev1.Command_ReplaceUser:
		err = d.replaceUser(body.ReplaceUser)
	case *nodev1.Command_RemoveMember:
		if err = d.removeMember(body.RemoveMember.GetId()); err == nil {
			d.keepVanished(body.RemoveMember.Id, body.RemoveMember.Vanished)
		}
	case *nodev1.Command_Recover:
		result.Node, err = d.recover(body.Recover, command.GetTime().AsTime())
	case *nodev1.Command_Attach:
		err = d.attach(body.Attach)
	case *nodev1.Command_Advance:
		err = d.advance(body.Advance.GetPast())
	default:
		err = Invalid("unknown command")
	}
	return result, err
}

func (d *draft) found(f *nodev1.Found) (member uint64, err error) {
	registry := d.ownRegistry()
	registry.Authority, registry.NextId = f.GetAuthority(), firstID
	properties, err := d.withBuiltInSets(schema.None)
	if err != nil {
		return 0, err
	}
	// SystemPath takes the first id, which leaves MasterID.
	if _, err := d.create(0, MasterPath, kind.CoreKind, properties); err != nil {
		return 0, err
	}
	for _, path := range []string{ProductionPath, TestPath} {
		if _, err := d.create(0, path, kind.ArchiveKind, schema.None); err != nil {
			return 0, err
		}
	}
	if f.GetAdmin() != nil {
		if err := d.addUser(f.Admin); err != nil {
			return 0, err
		}
	}
	return d.addMember(Node{Address: f.GetAddress(), JoinKey: f.GetKey()})
}

func (t *Tree) component(id uint64) (*Object, error) {
	if o := t.ByID(id); o != nil && o.Node != nil {
		return o, nil
	}
	return nil, Refuse(ErrNotFound, "there is no component %d: it may have been removed", id)
}

func (d *draft) registerItems(r *nodev1.RegisterItems) (skipped []*nodev1.NewItem, err error) {
	component, err := d.component(r.GetComponent())
	if err != nil {
		return nil, err
	}
	d.revision.local = slices.Grow(d.revision.local, len(r.Items))
	next := max(component.Node.NextItem, min(ObjectID(r.NextItem), LeaseEnd(component.ID)))
	for _, item := range r.Items {
		if !InLease(component.ID, item.GetId()) {
			return nil, Refuse(ErrDenied, "id %d is not in the lease of %s", item.GetId(), component.Path)
		}
		next = max(next, item.Id+IDStep)
		path, pathErr := Resolve(component.Path, item.Path)
		known := d.ByID(item.Id)
		switch {
		case known != nil && known.Path == path:
		case known != nil, pathErr != nil, d.CanHoldItem(path) != nil, d.Owner(path).ID != component.ComponentID():
			skipped = append(skipped, item)
		default:
			if err := d.register(item.Id, path); err != nil {
				return nil, err
			}
		}
	}
	if next != component.Node.NextItem {
		wide := d.revision.wide // other components need not hear of it
		d.updateNode(component, func(n *Node) { n.NextItem = next })
		d.revision.wide, d.revision.local = wide, append(d.revision.local, component.Path)
	}
	return skipped, d.fillUnits(component, r.Units)
}

func (d *draft) register(id uint64, path string) error {
	old := d.Get(path)
	if old == nil {
		_, err := d.create(id, path, kind.ItemKind, schema.None)
		return err
	}
	item, err := d.update(old, kind.ItemKind, old.Properties)
	if err != nil {
		return err
	}
	o := *item
	if old.Kind == kind.FolderKind { // whose id no point carries
		o.ID, id = id, o.ID
	} else {
		d.report("changed", &o).Properties = changes("alias", "", strconv.FormatUint(id, 10))
	}
	past := o.past()
	past.aliases, o.former = append(past.aliases, id), &past
	d.put(&o)
	return nil
}
