package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// The kinds of a logged difference that is not an object's own.
const (
	UserKind       = "User"
	attachmentKind = "Attachment"
	nodeKind       = "Node"
)

// ActionUser is that of a record about users, which only admins may see.
const ActionUser = "user"

// The other actions of records.
const (
	actionEdit    = "edit"
	actionUndo    = "undo"
	actionRemoval = "removal"
	actionToken   = "token"
	actionJoin    = "join"
	actionCluster = "cluster"
	actionAttach  = "attach"
	actionScript  = "script"
	actionItems   = "items"
	actionAddress = "address"
)

// Actions lists what a record's action can be.
func Actions() []string {
	return []string{
		actionEdit, actionUndo, actionRemoval, ActionUser, actionToken, actionJoin, actionCluster, actionAttach, actionScript, actionItems, actionAddress,
	}
}

// A change within these bounds is recorded in full. Of a larger one, the log has the first differences.
const (
	maxSteps         = 100_000
	maxDetail        = 32 << 20
	firstDifferences = 100
)

// changeLog has a shelf of records, oldest first, for each kind of author, so that none can push out another's.
type changeLog [shelves][]*nodev1.Record

const (
	byPeople = iota // and what follows from their changes
	byScripts
	byNodes
	shelves
)

func shelfOf(action string) int {
	switch action {
	case actionScript:
		return byScripts
	case actionItems, actionAddress:
		return byNodes
	}
	return byPeople
}

// room gives how many records a shelf keeps, and how many bytes of the latest ones' details.
func room(shelf int) (records, bytes int) {
	if shelf == byPeople {
		return 10_000, 64 << 20
	}
	return 1000, 8 << 20
}

func (l *changeLog) add(r *nodev1.Record) {
	for _, shelf := range l {
		if len(shelf) > 0 {
			r.Id = max(r.Id, shelf[len(shelf)-1].Id)
		}
	}
	r.Id++
	which := shelfOf(r.Action)
	records, bytes := room(which)
	shelf := append(slices.Clip(l[which][max(len(l[which])+1-records, 0):]), r)
	for i, old := range slices.Backward(shelf) {
		if bytes -= len(old.Detail); bytes < 0 && old.Detail != nil {
			shelf[i] = &nodev1.Record{
				Id: old.Id, Version: old.Version, Time: old.Time, Author: old.Author, Action: old.Action, Undoes: old.Undoes, Root: old.Root, Count: old.Count,
			}
		}
	}
	l[which] = shelf
}

// find gives the record with a key that rises with each, or nil.
func (l *changeLog) find(key func(*nodev1.Record) uint64, want uint64) *nodev1.Record {
	for _, shelf := range l {
		if i, ok := slices.BinarySearchFunc(shelf, want, func(r *nodev1.Record, want uint64) int { return cmp.Compare(key(r), want) }); ok {
			return shelf[i]
		}
	}
	return nil
}

// Log lists the recorded changes, newest first.
func (t *Tree) Log() []*nodev1.Record {
	return slices.SortedFunc(slices.Values(slices.Concat(t.log[:]...)), func(a, b *nodev1.Record) int { return cmp.Compare(b.Id, a.Id) })
}

// NoRecord gives the ErrNotFound for a change that is not in the log, or that the caller may not see.
func NoRecord(id uint64) error {
	return Refuse(ErrNotFound, "the log has no change %d: `ctl log` lists those that it keeps", id)
}

// Differences gives those of a record that the log holds, with secrets redacted.
// It passes over the steps, which are most of a record.
func Differences(r *nodev1.Record) []*penstockv1.Difference {
	var detail nodev1.Detail
	wanted := detail.ProtoReflect().Descriptor().Fields().ByName("differences").Number()
	for rest := r.Detail; len(rest) > 0; {
		number, _, size := protowire.ConsumeField(rest)
		if size < 0 || number == wanted && (proto.UnmarshalOptions{Merge: true}).Unmarshal(rest[:size], &detail) != nil {
			return nil
		}
		rest = rest[size:]
	}
	return detail.Differences
}

func detailOf(r *nodev1.Record) *nodev1.Detail {
	var detail nodev1.Detail
	if proto.Unmarshal(r.Detail, &detail) != nil {
		return &nodev1.Detail{}
	}
	return &detail
}

// AuthorName says who made a change.
func AuthorName(user, node, action string) string {
	if action == actionScript {
		return "a script on " + node
	}
	return cmp.Or(user, node, "the master")
}

// cite names a change in a message.
func cite(r *nodev1.Record) string {
	if r == nil {
		return "a change that is no longer in the log"
	}
	return fmt.Sprintf("change %d by %s at %s", r.Id, AuthorName(r.Author.GetUser(), r.Author.GetNode(), r.Action), r.Time.AsTime().Format(time.RFC3339))
}

func actionOf(command *nodev1.Command) string {
	switch command.Body.(type) {
	case *nodev1.Command_Change:
		if command.GetChange().GetUndo() != 0 {
			return actionUndo
		} else if command.Author.GetNode() != "" {
			return actionScript
		}
		return actionEdit
	case *nodev1.Command_FinishRemoval:
		return actionRemoval
	case *nodev1.Command_AddUser, *nodev1.Command_ReplaceUser:
		return ActionUser
	case *nodev1.Command_IssueJoin:
		return actionToken
	case *nodev1.Command_Join:
		return actionJoin
	case *nodev1.Command_Attach:
		return actionAttach
	case *nodev1.Command_RegisterItems:
		return actionItems
	case *nodev1.Command_Announce:
		return actionAddress
	}
	return actionCluster
}

// record logs what a command has done to the draft.
func (d *draft) record(command *nodev1.Command) {
	if len(d.differences) == 0 {
		return
	}
	r := &nodev1.Record{
		Version: d.version, Time: command.Time, Author: command.Author, Action: actionOf(command), Undoes: command.GetChange().GetUndo(),
		Root: d.differences[0].Path, Count: uint64(len(d.differences)),
	}
	for _, difference := range d.differences {
		for !Within(difference.Path, r.Root) || difference.OldPath != "" && !Within(difference.OldPath, r.Root) {
			r.Root = Dir(r.Root)
		}
	}
	detail := &nodev1.Detail{Differences: d.differences}
	edited := command.GetChange() != nil || command.GetFinishRemoval() != nil
	if edited && len(d.differences) <= maxSteps {
		detail.Steps = d.steps()
	}
	if detail.Steps == nil || proto.Size(detail) > maxDetail {
		detail = &nodev1.Detail{}
		for i, size := 0, 0; i < min(len(d.differences), firstDifferences) && size < MaxChunk; i++ {
			detail.Differences, size = d.differences[:i+1], size+proto.Size(d.differences[i])
		}
	}
	r.Detail, _ = proto.Marshal(detail) // all its text is valid
	d.log.add(r)
}

// steps gives each object that the draft has written, or nil if they are too many.
func (d *draft) steps() (steps []*nodev1.Step) {
	seen := map[uint64]bool{}
	for _, path := range slices.Concat(d.revision.local, d.revision.wide) {
		for _, o := range []*Object{d.before.Get(path), d.Get(path)} {
			if o == nil || seen[o.ID] {
				continue
			}
			seen[o.ID] = true
			before, after := d.before.ByID(o.ID), d.ByID(o.ID)
			if before != nil && after != nil && before.Version == after.Version {
				continue
			} else if len(steps) == maxSteps {
				return nil
			}
			step := &nodev1.Step{Before: before.logged(), After: after.logged()}
			if before != nil && !Unlimited(d.before.Reach(before.Path)) {
				step.Reach = d.before.Reach(before.Path)
			}
			steps = append(steps, step)
		}
	}
	return steps
}

func (o *Object) logged() *nodev1.Object {
	if o == nil {
		return nil
	}
	plain := *o
	plain.Node = nil
	return plain.Proto()
}

// reportNode tells of the node of a component, or of one of the master's.
func (d *draft) reportNode(action string, o *Object) *penstockv1.Difference {
	difference := d.report(action, o)
	if difference.Kind = nodeKind; o.Member > 0 {
		difference.Name = strconv.Itoa(o.Member)
	}
	return difference
}

// changes gives the difference of a text, if it has one. An empty text is none.
func changes(name, old, now string) []*penstockv1.PropertyDifference {
	if old == now {
		return nil
	}
	shown := func(text string) string {
		if text == "" {
			return ""
		}
		quoted, _ := json.Marshal(text) // a string always encodes
		return string(quoted)
	}
	return []*penstockv1.PropertyDifference{{Name: name, Old: shown(old), New: shown(now)}}
}
