package model

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"penstock/pkg/kind"
	nodev1 "penstock/proto/penstock/node/v1"
)

const (
	// A recovered master passes over recoverySkip ids, since the changes that it lacks may have used them,
	// and over up to recoverySpread more, so that two masters from one backup do not give out the same.
	recoverySkip   = 512 * LeaseSize
	recoverySpread = 64 * LeaseSize
	// An earlier master from the same backup may have given out ids as far as recoveryReach past the next of this one.
	recoveryReach = 8 * recoverySkip
	// maxAdvance leaves room for versions, whatever a component claims to have.
	maxAdvance = 1 << 62
)

// Era differs after each recovery. A version means the same only within one.
func (t *Tree) Era() uint64 { return t.registry.Era }

// Lost reports whether an id may be that of an object which a recovery has left out of the model.
func (t *Tree) Lost(id uint64) bool {
	skipped := slices.ContainsFunc(t.registry.Gaps, func(g *nodev1.Gap) bool { return g.First <= id && id < g.End })
	ahead := t.Era() != 0 && id >= t.registry.NextId && id-t.registry.NextId < recoveryReach*IDStep
	return (skipped || ahead) && t.ByID(id) == nil && !t.Dropped(id)
}

// LostSince lists the objects of an earlier tree that a recovery has left out, and that can be given their ids again.
func (t *Tree) LostSince(earlier *Tree) []*Object {
	if t.Era() == earlier.Era() {
		return nil
	}
	return earlier.sharedWhere(func(o *Object) bool { return keepsID(o.Kind) && !o.Ended() && t.Lost(o.ID) })
}

// keepsID reports whether data, a position or a session may wait under the id of such an object.
func keepsID(k kind.Name) bool {
	return k.IsStore() || k.IsComponent() || k.IsSource() || k == kind.ConnectionKind
}

// InDoubt gives the time until which an object's properties may be ones that a recovery brought back unnoticed.
// That is a week after the last, or the zero time for an object that was edited since.
func (t *Tree) InDoubt(o *Object) time.Time {
	if gaps := t.registry.Gaps; len(gaps) > 0 && o.Version <= gaps[len(gaps)-1].Version {
		return time.UnixMicro(int64(gaps[len(gaps)-1].Version)).Add(7 * 24 * time.Hour)
	}
	return time.Time{}
}

func (d *draft) recover(r *nodev1.Recover, now time.Time) (kept uint64, err error) {
	sum := sha256.Sum256(fmt.Append(nil, d.Era(), now.UnixNano(), r.GetKey()))
	era := binary.BigEndian.Uint64(sum[:])
	first, err := d.allocate(recoverySkip + era%recoverySpread)
	if err != nil {
		return 0, err
	}
	registry := d.ownRegistry()
	registry.Era, registry.Gaps = era, append(registry.Gaps, &nodev1.Gap{First: first, End: registry.NextId, Version: d.version})
	if kept = r.GetMember(); kept == 0 {
		kept, err = d.addMember(Node{Address: r.GetAddress(), JoinKey: r.GetKey()})
	} else if m := d.ByID(kept); m == nil || m.Member == 0 || !m.Joined() {
		err = Invalid("this node is not one of the master's, as far as its copy of the model goes")
	}
	if err != nil {
		return 0, err
	}
	d.reportNode("recovered", d.ByID(kept))
	for _, m := range d.ByID(MasterID).members() {
		if !m.Joined() { // its token may have been used since
			d.updateNode(m, func(n *Node) { n.JoinHash, n.JoinExpires = nil, time.Time{} })
		} else if err == nil && m.ID != kept {
			err = d.removeMember(m.ID)
		}
	}
	return kept, err
}

func (d *draft) advance(past uint64) error {
	if past > maxAdvance {
		return Invalid("no model has had the version %d", past)
	}
	if past >= d.before.version {
		d.ownRegistry()
	}
	return nil
}

// claimFormerID refuses the id that an edit asks for, unless a recovery has lost it, and sees that it is not given out again.
func (d *draft) claimFormerID(id uint64, k kind.Name) error {
	overlaps := func(o *Object) bool {
		return o.Node != nil && InLease(o.ID, id) || k.IsComponent() && InLease(id, o.ID)
	}
	switch {
	case id == 0 || d.undoing:
	case !Unlimited(d.under):
		return Refuse(ErrDenied, "only an admin with no --under may give an id, which claims the points that wait for it")
	case !keepsID(k):
		return Invalid("only a store, a source, a connection or a component can be given its former id")
	case id%IDStep != 0 || !d.Lost(id) || len(d.sharedWhere(overlaps)) > 0:
		return Invalid("%d is not an id that the master lost when it was restored or recovered: the status or the log of a site gives it", id)
	case id+LeaseSize*IDStep > d.registry.NextId:
		return d.skipTo(id + LeaseSize*IDStep)
	}
	return nil
}

// skipTo passes over further ids in the name of the last recovery.
func (d *draft) skipTo(end uint64) error {
	first, err := d.allocate((end - d.registry.NextId) / IDStep)
	if err == nil {
		last := d.registry.Gaps[len(d.registry.Gaps)-1]
		d.registry.Gaps = append(d.registry.Gaps, &nodev1.Gap{First: first, End: end, Version: last.Version})
	}
	return err
}
