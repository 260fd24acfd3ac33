package schema

import "penstock/pkg/kind"

// Property describes one property.
type Property struct {
	// Name is dotted, with [] for the elements of a list.
	Name string `json:"name"`
	// Type is "section" for a property that only holds others, which follow it.
	Type    string   `json:"type"`
	Default string   `json:"default,omitempty"`
	Min     string   `json:"min,omitempty"`
	Max     string   `json:"max,omitempty"`
	Enum    []string `json:"enum,omitempty"`
	// Required holds where the enclosing section is set.
	Required bool   `json:"required,omitempty"`
	Secret   bool   `json:"secret,omitempty"`
	Doc      string `json:"doc"`
}

// Explain lists a kind's properties as they are declared; none for an unknown kind.
func Explain(k kind.Name) []Property {
	d, err := lookUp(k)
	if err != nil {
		return nil
	}
	return d.root.explain(nil, "")
}

func (f *field) explain(list []Property, section string) []Property {
	for _, c := range f.fields {
		name := join(section, c.name)
		list = append(list, c.property(name, c.typeName()))
		if list = c.explain(list, name); c.form == formList {
			list = c.elem.explain(list, name+"[]")
		}
	}
	return list
}

func (f *field) property(name, typeName string) Property {
	return Property{
		Name: name, Type: typeName, Default: f.defaultText(), Min: f.min, Max: f.max,
		Enum: f.enum, Required: f.required, Secret: f.secret, Doc: f.doc,
	}
}

func (f *field) typeName() string {
	switch {
	case f.elem == nil:
		return string(f.form)
	case f.elem.elem != nil:
		return string(f.form) + " of " + string(f.elem.form) + "s"
	}
	return string(f.form) + " of " + f.elem.typeName() + "s"
}

func (f *field) defaultText() string {
	switch {
	case f.def != "" || f.required:
		return f.def
	case f.form == formBool:
		return "false"
	case f.form == formDuration:
		return "0s"
	case f.numeric():
		return "0"
	}
	return ""
}

// Limits puts what values the property takes into a few words, or none.
func (p Property) Limits() string {
	switch {
	case p.Enum != nil:
		return (&field{enum: p.Enum}).expected()
	case p.Min != "" && p.Max != "":
		return p.Min + " to " + p.Max
	case p.Min != "":
		return "at least " + p.Min
	case p.Max != "":
		return "at most " + p.Max
	}
	return ""
}
