package model

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/kind"
	nodev1 "penstock/proto/penstock/node/v1"
)

// MaxChunk bounds the encoded size of a chunk of a delta.
const MaxChunk = 1 << 20

// Delta gives the chunks that bring a component's slice from version since to the
// tree's, or none if it is there or ahead, or if there is no such component.
//
// A slice is the component's own subtree, and, without their secrets, all other
// components, stores, sources and connections with their ancestors. Wherever a connection
// stands, it has its secrets only if the component runs an object that uses it.
// Component 0 means all that the tree holds.
func (t *Tree) Delta(component, since uint64) []*nodev1.Delta {
	s := slice{Tree: t, root: "/", twins: map[likeness]*nodev1.Object{}}
	if component != 0 {
		c := t.ByID(component)
		if c == nil || c.Node == nil {
			return nil
		}
		s.root = c.Path
	}
	if since >= t.version {
		return nil
	}
	if !Within(MasterPath, s.root) {
		s.used = t.connectionsOf(s.root)
	}
	revisions := t.revisionsSince(since)
	if revisions == nil || slices.ContainsFunc(revisions, func(r *revision) bool { return slices.Contains(r.moved, component) }) {
		s.whole()
	} else {
		s.since = since
		s.changes(revisions)
	}
	s.chunk(0).Last = true
	return s.chunks
}

// slice gathers the chunks for the component at root.
type slice struct {
	*Tree
	root   string
	used   map[string]bool // connections, by path; nil stands for all
	since  uint64
	chunks []*nodev1.Delta
	// Of the last chunk:
	room  int
	twins map[likeness]*nodev1.Object
}

// likeness is all of an object but its id and path, unless it is a component or has a past.
type likeness struct {
	kind                   kind.Name
	properties, confinedTo string
	version                uint64
	removing               bool
}

func (o *Object) likeness() likeness {
	return likeness{o.Kind, o.Properties, o.ConfinedTo, o.Version, o.Removing}
}

func (s *slice) whole() {
	s.addRegistry()
	sent := map[string]bool{"/": true}
	for o := range s.shared.within("/") {
		for path := o.Path; !sent[path]; path = Dir(path) {
			if sent[path] = true; !Within(path, s.root) {
				s.add(s.Get(path))
			}
		}
	}
	for o := range s.Walk(s.root) {
		s.add(o)
	}
}

func (s *slice) changes(revisions []*revision) {
	if slices.ContainsFunc(revisions, func(r *revision) bool { return r.registry }) {
		s.addRegistry()
	}
	var paths []string
	for _, r := range revisions {
		paths = append(append(paths, r.wide...), r.localWithin(s.root)...)
	}
	slices.Sort(paths)
	index := s.paths.hinted()
	for _, path := range slices.Compact(paths) {
		if o := index.get(path); o != nil && (Within(path, s.root) || s.shared.anyWithin(path)) {
			s.add(o)
		} else {
			chunk := s.chunk(len(path))
			chunk.Removed = append(chunk.Removed, path)
		}
	}
}

func (s *slice) add(o *Object) {
	entitled := Within(o.Path, s.root)
	if o.Kind == kind.ConnectionKind && s.used != nil {
		entitled = s.used[o.Path]
	}
	if !entitled {
		o = o.Redacted()
	}
	const twinSize = 20 // beside the path: an id, and tags and lengths
	like, plain := o.likeness(), o.Node == nil && o.former == nil
	if p := s.twins[like]; p != nil && plain && s.room >= len(o.Path)+twinSize {
		s.room -= len(o.Path) + twinSize
		p.TwinIds, p.TwinPaths = append(p.TwinIds, o.ID), append(p.TwinPaths, o.Path)
		return
	}
	p := o.Proto()
	chunk := s.chunk(proto.Size(p))
	if chunk.Objects = append(chunk.Objects, p); plain {
		s.twins[like] = p
	}
}

func (s *slice) addRegistry() {
	registry := s.registry
	if s.root != "/" {
		registry = &nodev1.Registry{
			Authority: &nodev1.Authority{Certificate: registry.GetAuthority().GetCertificate()},
			Dropped:   registry.Dropped, Era: registry.Era, Gaps: registry.Gaps,
		}
		if registry.Era != 0 { // for Lost
			registry.NextId = s.registry.NextId
		}
	}
	s.chunk(proto.Size(registry)).Registry = registry
	for _, user := range s.users {
		chunk := s.chunk(proto.Size(user))
		chunk.Users = append(chunk.Users, user)
	}
}

// chunk gives a chunk with room for a field of that size.
func (s *slice) chunk(size int) *nodev1.Delta {
	const header, tag = 32, 4
	if s.room < size+tag {
		s.chunks, s.room = append(s.chunks, &nodev1.Delta{Since: s.since, Version: s.version}), MaxChunk-header
		clear(s.twins)
	}
	s.room -= size + tag
	return s.chunks[len(s.chunks)-1]
}

// Patch applies all the chunks of one delta. The new tree keeps parts of them.
func Patch(t *Tree, chunks []*nodev1.Delta) (*Tree, error) {
	if len(chunks) == 0 {
		return t, nil
	}
	first := chunks[0]
	for i, chunk := range chunks {
		if chunk.Since != first.Since || chunk.Version != first.Version || chunk.Last != (i == len(chunks)-1) {
			return nil, Invalid("the chunks are not those of one whole delta")
		}
	}
	if first.Since == 0 {
		t = Empty()
	} else if first.Since != t.version {
		return nil, Invalid("the delta applies to version %d, not %d", first.Since, t.version)
	}
	d := t.draft(first.Version)
	if first.Registry != nil {
		d.registry, d.users, d.revision.registry = first.Registry, nil, true
	}
	for _, chunk := range chunks {
		d.users = append(slices.Clip(d.users), chunk.Users...)
		for _, path := range chunk.Removed {
			if o := d.Get(path); o != nil {
				d.delete(o)
			}
		}
		for _, p := range chunk.Objects {
			if err := d.receive(p); err != nil {
				return nil, fmt.Errorf("%s: %w", p.Path, err)
			}
		}
	}
	if first.Since == 0 {
		if err := d.openBooks(chunks); err != nil {
			return nil, err
		}
		d.revision = revision{}
	}
	return d.commit(), nil
}

func (d *draft) receive(p *nodev1.Object) error {
	k := kind.Name(p.Kind)
	spec, err := d.decode(k, p.Properties)
	if err != nil {
		return err
	} else if len(p.TwinIds) != len(p.TwinPaths) {
		return Invalid("its twins have %d ids and %d paths", len(p.TwinIds), len(p.TwinPaths))
	}
	o := &Object{
		ID: p.Id, Path: p.Path, Kind: k, Properties: p.Properties, Spec: spec,
		Version: p.Version, Removing: p.Removing, former: formerOf(p), ConfinedTo: p.ConfinedTo,
	}
	if k.IsComponent() {
		o.Node = nodeFromProto(p.Node)
		if old := d.before.ByID(o.ID); old != nil && old.Path != o.Path {
			d.revision.moved = append(d.revision.moved, o.ID)
		}
	}
	d.put(o)
	d.revision.local = slices.Grow(d.revision.local, len(p.TwinIds))
	for i, id := range p.TwinIds {
		twin := *o
		twin.ID, twin.Path = id, p.TwinPaths[i]
		d.put(&twin)
	}
	return nil
}
