package model

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"time"

	nodev1 "penstock/proto/penstock/node/v1"
)

// maxField bounds an address, key or hash, which a node could otherwise make too large for a chunk.
const maxField = 4096

// issueJoin gives the id of the node that the token is for.
func (d *draft) issueJoin(issue *nodev1.IssueJoin, now time.Time) (uint64, error) {
	component, err := d.component(issue.GetComponent())
	if err != nil {
		return 0, err
	}
	if len(issue.TokenHash) == 0 || len(issue.TokenHash) > maxField || issue.Expires.AsTime().Unix() <= 0 {
		return 0, Invalid("a join token needs a hash and a time at which it expires")
	}
	if parent := d.Parent(component); parent != nil && !parent.Joined() {
		return 0, Invalid("%s has never joined, so %s has no parent to dial yet: start it first", parent.Path, component.Path)
	}
	if component.ComponentID() == MasterID {
		if component, err = d.vacancy(issue.TokenHash, now); err != nil {
			return 0, err
		}
	}
	if !bytes.Equal(issue.TokenHash, component.Node.JoinHash) { // or a repeat would make a used token fresh
		d.updateNode(component, func(n *Node) { n.JoinHash, n.JoinExpires = issue.TokenHash, issue.Expires.AsTime() })
		action := "invited"
		if issue.Revoke {
			action = "replaced"
			d.setKey(component.ID, nil)
			d.keepVanished(component.ID, issue.Vanished)
		}
		d.reportNode(action, component).Properties = changes("token_expires", "", issue.Expires.AsTime().Format(time.RFC3339))
	}
	return component.ID, nil
}

func (d *draft) join(join *nodev1.Join, now time.Time) error {
	component, err := d.component(join.GetComponent())
	if err != nil {
		return refusal{ErrDenied, err}
	}
	switch node := component.Node; {
	case len(join.Key) == 0 || len(join.Key) > maxField:
		return Invalid("joining needs the node's key")
	case len(node.JoinHash) == 0 || !bytes.Equal(node.JoinHash, join.TokenHash):
		return Refuse(ErrDenied, "the join token is wrong, or a newer one has replaced it")
	case node.JoinExpires.IsZero():
		if !bytes.Equal(node.JoinKey, join.Key) {
			return Refuse(ErrDenied, "the join token for %s was used by another node: ask for a new one", component.Path)
		}
	case now.After(node.JoinExpires):
		return Refuse(ErrDenied, "the join token for %s expired at %s: ask for a new one", component.Path, node.JoinExpires.Format(time.RFC3339))
	default:
		d.updateNode(component, func(n *Node) { n.JoinExpires = time.Time{} })
		d.setKey(component.ID, join.Key)
		d.reportNode("joined", component)
	}
	if join.Address == "" {
		return nil
	}
	return d.announce(component.ID, join.Address)
}

func (d *draft) announce(id uint64, address string) error {
	component, err := d.component(id)
	if err != nil {
		return err
	}
	if len(address) > maxField {
		return Invalid("the address is longer than %d bytes", maxField)
	}
	if address != component.Node.Address {
		d.updateNode(component, func(n *Node) { n.Address = address })
		d.reportNode("changed", component).Properties = changes("address", component.Node.Address, address)
	}
	return nil
}

// setKey gives a node another key or none, and its component remembers the old one.
func (d *draft) setKey(id uint64, key []byte) {
	node := d.ByID(id)
	d.updateNode(node, func(n *Node) { n.JoinKey = key })
	if old := node.Node.JoinKey; len(old) > 0 && !bytes.Equal(old, key) {
		d.updateNode(d.ByID(node.ComponentID()), func(n *Node) { n.formerKeys = append(slices.Clip(n.formerKeys), keyHash(old)) })
	}
}

func keyHash(key []byte) []byte {
	sum := sha256.Sum256(key)
	return sum[:]
}

// RevokedKeys gives the SHA-256 of each key that ran a component and no longer does.
// Servers are checked against these, so that a stale model does not refuse a replacement.
func (t *Tree) RevokedKeys(component *Object) [][]byte {
	return slices.DeleteFunc(slices.Clone(component.Node.formerKeys), func(hash []byte) bool {
		return slices.ContainsFunc(t.NodesOf(component), func(n *Object) bool { return bytes.Equal(keyHash(n.Node.JoinKey), hash) })
	})
}
