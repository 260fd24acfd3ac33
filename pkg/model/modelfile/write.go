package modelfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/unicode/norm"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

// Write writes objects, listed depth first as the API gives them, as a model
// file that applies back with no difference. It leaves out what is being
// removed, because applying that would cancel the removal.
func Write(w io.Writer, objects []*penstockv1.Object) error {
	if _, err := fmt.Fprintf(w, "%s:\n", objectsKey); err != nil {
		return err
	}
	removing := ""
	// In batches, since the YAML library holds all the nodes of what it writes.
	for batch := range slices.Chunk(objects, 256) {
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, o := range batch {
			switch {
			case removing != "" && model.Within(o.GetPath(), removing):
			case o.GetRemoving():
				removing = o.Path
			default:
				node, err := objectNode(o)
				if err != nil {
					return fmt.Errorf("%s: %w", o.GetPath(), err)
				}
				list.Content = append(list.Content, node)
			}
		}
		if err := writeList(w, list); err != nil {
			return err
		}
	}
	return nil
}

func writeList(w io.Writer, list *yaml.Node) error {
	if len(list.Content) == 0 {
		return nil
	}
	text, err := yaml.Dump(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(objectsKey), list}},
		yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	if err != nil {
		return err
	}
	_, entries, _ := bytes.Cut(text, []byte("\n"))
	_, err = w.Write(entries)
	return err
}

func objectNode(o *penstockv1.Object) (*yaml.Node, error) {
	var properties map[string]any
	if text := o.GetProperties(); text != "" && text != schema.None {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&properties); err != nil {
			return nil, fmt.Errorf("read the properties: %w", err)
		}
	}
	node := valueNode(properties, schema.Root(kind.Name(o.GetKind())))
	if o.GetRevision() != "" {
		node.Content = slices.Insert(node.Content, 0, textNode(revisionKey), textNode(o.Revision))
	}
	node.Content = slices.Insert(node.Content, 0, textNode(pathKey), textNode(o.GetPath()), textNode(kindKey), textNode(o.GetKind()))
	return node, nil
}

func valueNode(value any, field schema.Field) *yaml.Node {
	switch v := value.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	case string:
		node := textNode(v)
		if field.Bare(v) != value {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, elem := range v {
			node.Content = append(node.Content, valueNode(elem, field.Member("")))
		}
		return node
	case map[string]any:
		// Declared properties go in the order of the reference, and other names by the alphabet.
		node, declared := &yaml.Node{Kind: yaml.MappingNode}, field.Names()
		names := slices.Sorted(maps.Keys(v))
		slices.SortStableFunc(names, func(a, b string) int { return slices.Index(declared, a) - slices.Index(declared, b) })
		for _, name := range names {
			node.Content = append(node.Content, textNode(name), valueNode(v[name], field.Member(name)))
		}
		return node
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

// textNode writes several lines as a block where that is sure to read back the same.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	odd := strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' })
	switch {
	case odd, !norm.NFC.IsNormalString(text), text == "<<", strings.TrimLeft(text, " \t\n") != text, strings.HasSuffix(text, "\n\n"):
		node.Style = yaml.DoubleQuotedStyle
	case strings.Contains(text, "\n"):
		node.Style = yaml.LiteralStyle
	}
	return node
}
