package schema

import "penstock/pkg/kind"

// Input describes a property to a program that edits it. Unlike in Explain, each has its own name and its plain type.
type Input struct {
	Property
	// Optional marks a section that is absent unless it is set.
	Optional bool `json:"optional,omitempty"`
	// Unless names a neighbour that stands in for the property when it is set.
	Unless  string   `json:"unless,omitempty"`
	Members []*Input `json:"members,omitempty"`
	// Element is what a list or map holds.
	Element *Input `json:"element,omitempty"`
}

// Inputs describes the properties of a declared kind.
func Inputs(k kind.Name) []*Input { return declarations()[k].root.input().Members }

func (f *field) input() *Input {
	in := &Input{Property: f.property(f.name, string(f.form)), Optional: f.optional, Unless: f.unless}
	for _, c := range f.fields {
		if !c.system {
			in.Members = append(in.Members, c.input())
		}
	}
	if f.elem != nil {
		in.Element = f.elem.input()
	}
	return in
}
