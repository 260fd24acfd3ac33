package model

import (
	"cmp"
	"slices"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	nodev1 "penstock/proto/penstock/node/v1"
)

// past answers one command's questions about the log, and decodes each record at most once for each.
type past struct {
	log   changeLog
	steps map[*nodev1.Record]map[uint64]*nodev1.Step
	// vacated has the latest change that removed or moved the object at a path, with all below it.
	vacated map[string]*nodev1.Record
}

// at gives the change that made a version, or nil.
func (p *past) at(version uint64) *nodev1.Record {
	return p.log.find((*nodev1.Record).GetVersion, version)
}

func stepID(s *nodev1.Step) uint64 { return cmp.Or(s.Before, s.After).GetId() }

// step gives what a change did to an object, or nil if the log does not say.
func (p *past) step(r *nodev1.Record, id uint64) *nodev1.Step {
	if r == nil {
		return nil
	}
	if p.steps == nil {
		p.steps = map[*nodev1.Record]map[uint64]*nodev1.Step{}
	}
	if p.steps[r] == nil {
		p.steps[r] = map[uint64]*nodev1.Step{}
		for _, s := range detailOf(r).Steps {
			p.steps[r][stepID(s)] = s
		}
	}
	return p.steps[r][id]
}

// vacating gives the latest change that took away the object at a path, or nil.
func (p *past) vacating(path string) (latest *nodev1.Record) {
	if p.vacated == nil {
		p.vacated = map[string]*nodev1.Record{}
		for _, r := range p.log[byPeople] {
			for _, d := range Differences(r) {
				if d.Action == "moved" || d.Action == "removed" && d.Name == "" {
					p.vacated[cmp.Or(d.OldPath, d.Path)] = r
				}
			}
		}
	}
	for ; path != "/"; path = Dir(path) {
		if r := p.vacated[path]; r.GetId() > latest.GetId() {
			latest = r
		}
	}
	return latest
}

// clash is a change that wrote what another would write. Its record is nil if the log has lost it.
type clash struct {
	record *nodev1.Record
	// names are those of the properties, if the log says.
	names []string
}

func (c clash) String() string {
	if len(c.names) == 0 {
		return "it was changed in " + cite(c.record)
	}
	return strings.Join(c.names, ", ") + " changed in " + cite(c.record)
}

// clashWith finds the latest change since a version that wrote any of some properties of an object, or with nil
// anything of it. It looks no further back than one for which own is true.
func (p *past) clashWith(o *Object, since uint64, names []string, own func(*nodev1.Record) bool) *clash {
	for version := o.Version; version > since; {
		r := p.at(version)
		if r != nil && (r.Action == actionItems || own(r)) { // a push sets no property
			return nil
		}
		step := p.step(r, o.ID)
		if step == nil {
			return &clash{record: r}
		}
		written := differing(step.Before, step.After)
		if names != nil {
			written = slices.DeleteFunc(written, func(name string) bool {
				return !slices.ContainsFunc(names, func(other string) bool {
					return strings.HasPrefix(name+".", other+".") || strings.HasPrefix(other, name+".")
				})
			})
		}
		if len(written) > 0 || names == nil {
			return &clash{r, written}
		}
		version = step.Before.GetVersion()
	}
	return nil
}

// differing names the properties in which two states of an object differ.
func differing(before, after *nodev1.Object) (names []string) {
	for _, d := range schema.Diff(kind.Name(after.GetKind()), cmp.Or(before.GetProperties(), schema.None), cmp.Or(after.GetProperties(), schema.None)) {
		names = append(names, d.Name)
	}
	if before.GetRemoving() != after.GetRemoving() {
		names = append(names, "removing")
	}
	return names
}
