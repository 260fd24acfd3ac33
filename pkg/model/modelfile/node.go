package modelfile

import (
	"cmp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/unicode/norm"

	"penstock/pkg/model"
	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

// Aliases can nest without end, or multiply a small file into a huge one.
const (
	// The bounds of one object, with room for the keys that are no properties.
	maxSteps = model.MaxProperties + 64
	maxDepth = 64

	// A file may expand to freeExpansion, plus expansionFactor times its size. A
	// node counts its text, and nodeCost for the work that it makes.
	freeExpansion   = 128 << 20
	expansionFactor = 200
	nodeCost        = 64
)

// member is an entry of a mapping.
type member struct {
	name  string
	line  int
	value *yaml.Node // never an alias
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// pathText joins an accent to its letter, as the readers of point files do, so
// that both mean the same item. A path in double quotes stays exactly as written.
func pathText(n *yaml.Node) string {
	if n.Style == yaml.DoubleQuotedStyle {
		return n.Value
	}
	return norm.NFC.String(n.Value)
}

// step counts a node towards the bounds of the object in hand.
func (f *file) step(n *yaml.Node, depth int) error {
	if f.steps += 1 + len(n.Value); f.steps > maxSteps || depth > maxDepth {
		return f.errorAt(n.Line, "the object is too large or too deep, or an alias refers to itself; the limit is %d KiB", maxSteps>>10)
	}
	return f.expand(n.Line, nodeCost+len(n.Value))
}

// expand counts bytes towards the bound of the whole file.
func (f *file) expand(line, size int) error {
	if f.room -= int64(size); f.room < 0 {
		return f.errorAt(line, "the file expands to more than the limit of %d MiB plus %d times its size: use fewer aliases, or split it",
			freeExpansion>>20, expansionFactor)
	}
	return nil
}

// members lists a mapping's own entries, then those that it merges with << and does not override.
func (f *file) members(mapping *yaml.Node) ([]member, error) {
	return f.merge(nil, map[string]bool{}, mapping, 0)
}

func (f *file) merge(list []member, taken map[string]bool, mapping *yaml.Node, depth int) ([]member, error) {
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := follow(mapping.Content[i]), follow(mapping.Content[i+1])
		if err := f.step(key, depth); err != nil {
			return nil, err
		}
		switch first, twice := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, f.errorAt(key.Line, "expected a name; put text that starts with { or [ in quotes")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case twice:
			return nil, f.errorAt(key.Line, "%.64q is set twice, first on line %d", key.Value, first)
		default:
			if lines[key.Value] = key.Line; !taken[key.Value] {
				list, taken[key.Value] = append(list, member{key.Value, key.Line, value}), true
			}
		}
	}
	for _, other := range merged {
		if follow(other).Kind != yaml.MappingNode {
			return nil, f.errorAt(other.Line, "<< can merge only mappings")
		}
		err := f.step(other, depth)
		if err == nil {
			list, err = f.merge(list, taken, follow(other), depth+1)
		}
		if err != nil {
			return nil, err
		}
	}
	return list, nil
}

// value gives the JSON value of a property with that dotted name, and notes its line and those within it.
func (f *file) value(m member, field schema.Field, edit *penstockv1.Edit, depth int) (any, error) {
	// The dotted name repeats those of all the levels above.
	if err := cmp.Or(f.step(m.value, depth), f.expand(m.line, len(m.name))); err != nil {
		return nil, err
	}
	// No error points inside a cell of a table, and the lines of every cell would dwarf the table.
	if depth < 4 {
		f.noteLine(edit, m.name, m.line)
	}
	switch n := m.value; {
	case n.Style&yaml.TaggedStyle != 0 && n.ShortTag() != "!!str":
		return nil, f.errorAt(m.line, "%s: YAML tags are not supported; put text that starts with ! in quotes", m.name)
	case n.Kind == yaml.MappingNode:
		members, err := f.members(n)
		err = cmp.Or(err, f.respell(members, field))
		values := make(map[string]any, len(members))
		for i := 0; i < len(members) && err == nil; i++ {
			c := members[i]
			values[c.name], err = f.value(member{m.name + "." + c.name, c.line, c.value}, field.Member(c.name), edit, depth+1)
		}
		return values, err
	case n.Kind == yaml.SequenceNode:
		var err error
		values := make([]any, len(n.Content))
		for i := 0; i < len(values) && err == nil; i++ {
			c := n.Content[i]
			values[i], err = f.value(member{m.name + "." + strconv.Itoa(i), c.Line, follow(c)}, field.Member(""), edit, depth+1)
		}
		return values, err
	case isNull(n):
		return nil, nil
	case strings.HasPrefix(m.name, "data_store_sets.") && strings.Contains(m.name, ".stores."):
		return pathText(n), nil
	case field.Choice(n.Value) != "":
		return field.Choice(n.Value), nil
	case n.Style != 0:
		return n.Value, nil
	}
	return field.Bare(m.value.Value), nil
}
