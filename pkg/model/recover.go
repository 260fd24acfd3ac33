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
	// maxAdvance leaves room for versions, whatever a component claims to have.
	maxAdvance = 1 << 62
)

// Era differs after each recovery. A version means the same only within one.
func (t *Tree) Era() uint64 { return t.registry.Era }

// Lost reports whether an id may be that of an object which a recovery has left out of the model.
func (t *Tree) Lost(id uint64) bool {
	return slices.ContainsFunc(t.registry.Gaps, func(g *nodev1.Gap) bool { return g.First <= id && id < g.End }) && t.ByID(id) == nil && !t.Dropped(id)
}

func (d *draft) recover(r *nodev1.Recover, now time.Time) (kept uint64, err error) {
	sum := sha256.Sum256(fmt.Append(nil, d.Era(), now.UnixNano(), r.GetKey()))
	era := binary.BigEndian.Uint64(sum[:])
	first, err := d.allocate(recoverySkip + era%recoverySpread)
	if err != nil {
		return 0, err
	}
	registry := d.ownRegistry()
	registry.Era, registry.Gaps = era, append(registry.Gaps, &nodev1.Gap{First: first, End: registry.NextId})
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

// checkFormerID refuses the id that an edit asks for, unless a recovery has lost it.
func (d *draft) checkFormerID(id uint64, k kind.Name) error {
	overlaps := func(o *Object) bool {
		return o.Node != nil && InLease(o.ID, id) || k.IsComponent() && InLease(id, o.ID)
	}
	switch {
	case id == 0 || d.undoing:
	case !Unlimited(d.under):
		return Refuse(ErrDenied, "only an admin with no --under may give an id, which claims the points that wait for it")
	case !k.IsStore() && !k.IsComponent() && !k.IsSource():
		return Invalid("only a store, a source or a component can be given its former id")
	case id%IDStep != 0 || !d.Lost(id) || len(d.sharedWhere(overlaps)) > 0:
		return Invalid("%d is not an id that the master lost when it was restored or recovered: `ctl status` on the node that waits gives it", id)
	}
	return nil
}
