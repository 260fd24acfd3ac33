package modelfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

const scriptKey = "script"

// object adds the edit for one entry of the list of objects.
func (f *file) object(node *yaml.Node) error {
	if follow(node).Kind != yaml.MappingNode {
		return f.errorAt(node.Line, "expected an object, with %s and %s", pathKey, kindKey)
	}
	f.steps = 0
	members, err := f.members(follow(node))
	if err := cmp.Or(err, f.respell(members, schema.Field{}, pathKey, kindKey, revisionKey, scriptFileKey)); err != nil {
		return err
	}
	edit := &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_PUT, File: f.name}
	f.lines.Reset()
	f.noteLine(edit, "", node.Line)
	if members, err = f.identify(edit, members, node.Line); err != nil {
		return err
	}
	if edit.Properties, err = f.properties(edit, members); err != nil {
		return err
	}
	if err := f.checker.Check(kind.Name(edit.Kind), edit.Properties); err != nil {
		return model.Locate(edit, "", err)
	}
	if f.size += proto.Size(edit); f.size > model.MaxChange {
		return f.errorAt(node.Line, "the objects up to here take more than %s, the limit for one change: split the file", kind.Size(model.MaxChange))
	}
	f.edits = append(f.edits, edit)
	return nil
}

func (f *file) noteLine(edit *penstockv1.Edit, property string, line int) {
	fmt.Fprintln(&f.lines, line, property)
	edit.Lines = f.lines.String()
}

// identify sets an edit's path, kind and revision, and gives the other members.
func (f *file) identify(edit *penstockv1.Edit, members []member, line int) ([]member, error) {
	path, members, err := f.take(members, pathKey, line)
	if err != nil {
		return nil, err
	}
	if edit.Path, err = model.Clean(pathText(path.value)); err != nil {
		return nil, f.errorAt(path.line, "%w", err)
	}
	if first, twice := f.seen[edit.Path]; twice {
		return nil, f.errorAt(path.line, "%s is listed twice, first on line %d", edit.Path, first)
	}
	f.seen[edit.Path] = path.line

	name, members, err := f.take(members, kindKey, line)
	if err != nil {
		return nil, err
	}
	f.noteLine(edit, kindKey, name.line)
	k, err := schema.ParseKind(name.value.Value)
	if err != nil {
		return nil, model.Locate(edit, kindKey, err)
	}
	edit.Kind = string(k)

	if slices.ContainsFunc(members, func(m member) bool { return m.name == revisionKey }) {
		var revision member
		if revision, members, err = f.take(members, revisionKey, line); err != nil {
			return nil, err
		} else if !isNull(revision.value) {
			edit.Revision = revision.value.Value
		}
	}
	return members, nil
}

// take removes a member that the object on that line must have.
func (f *file) take(members []member, name string, line int) (member, []member, error) {
	i := slices.IndexFunc(members, func(m member) bool { return m.name == name })
	if i < 0 {
		return member{}, nil, f.errorAt(line, "the object has no %q", name)
	}
	m := members[i]
	if m.value.Kind != yaml.ScalarNode {
		return member{}, nil, f.errorAt(m.line, "%s: expected a string", name)
	}
	return m, slices.Delete(members, i, i+1), nil
}

func (f *file) properties(edit *penstockv1.Edit, members []member) (string, error) {
	if len(members) == 0 {
		return schema.None, nil
	}
	root, values := schema.Root(kind.Name(edit.Kind)), map[string]any{}
	if err := f.respell(members, root); err != nil {
		return "", err
	}
	for _, m := range members {
		value, err := f.value(m, root.Member(m.name), edit, 0)
		if err != nil {
			return "", err
		}
		values[m.name] = value
	}
	if root.Member(scriptKey) != (schema.Field{}) {
		if err := f.inlineScript(edit, root, members, values); err != nil {
			return "", err
		}
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(values)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// inlineScript replaces script_file, which only a model file knows, with script.
func (f *file) inlineScript(edit *penstockv1.Edit, root schema.Field, members []member, values map[string]any) error {
	for _, m := range members {
		if m.name != scriptFileKey && schema.Nearest(m.name, append(root.Names(), scriptFileKey)) == scriptFileKey {
			return model.Locate(edit, m.name, fmt.Errorf("unknown property; the nearest is %q", scriptFileKey))
		}
	}
	value := values[scriptFileKey]
	delete(values, scriptFileKey)
	name, _ := value.(string)
	var err error
	switch {
	case value == nil:
		return nil
	case name == "":
		err = errors.New("expected the name of a file")
	case values[scriptKey] != nil:
		err = fmt.Errorf("set %s or %s, not both", scriptKey, scriptFileKey)
	default:
		values[scriptKey], err = f.readScript(name)
	}
	if err != nil {
		return model.Locate(edit, scriptFileKey, err)
	}
	line := model.LineOf(edit, scriptFileKey)
	f.noteLine(edit, scriptKey, line)
	return f.expand(line, len(values[scriptKey].(string)))
}

func (f *file) readScript(name string) (string, error) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(f.name), name)
	}
	if text, known := f.scripts[name]; known {
		return text, nil
	}
	script, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer script.Close()
	// Room for UTF-16 with CRLF. The exact limit is checked with the other properties.
	text, err := readText(script, name, 4*model.MaxProperties)
	if errors.Is(err, errTooLong) {
		return "", fmt.Errorf("%s is larger than %s", name, kind.Size(model.MaxProperties))
	} else if err != nil {
		return "", err
	}
	f.scripts[name], f.room = string(text), f.room+expansionFactor*int64(len(text))
	return f.scripts[name], nil
}
