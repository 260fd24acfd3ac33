package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// yamlBatch is how many elements of a list are written at a time, since the library holds a few kB for each until it is done.
const yamlBatch = 256

// notText matches what some version of YAML could read as a number, a time or a boolean.
var notText = regexp.MustCompile(`^(?:[-+.0-9]|(?i:y|n|yes|no|on|off|=|<<)$)`)

// writeYAML goes by way of JSON, so that both have the same keys, order and digits.
func writeYAML(w io.Writer, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	y := yamlWriter{w, json.NewDecoder(bytes.NewReader(text))}
	y.json.UseNumber()
	if text[0] != '{' || text[1] == '}' {
		return y.write(nil)
	}
	for _, err = y.json.Token(); err == nil && y.json.More(); {
		var key *yaml.Node
		if key, err = y.next(); err == nil {
			err = y.write(key)
		}
	}
	return err
}

type yamlWriter struct {
	out  io.Writer
	json *json.Decoder
}

// write writes the next value, as a whole document or under a key.
func (y yamlWriter) write(key *yaml.Node) error {
	var continued bool
	flush := func(node *yaml.Node) error {
		if key != nil {
			node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, node}}
		}
		text, err := yaml.Dump(node, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
		if err != nil {
			return err
		}
		if key != nil && continued {
			_, text, _ = bytes.Cut(text, []byte("\n"))
		}
		continued = true
		_, err = y.out.Write(text)
		return err
	}
	node, err := y.read(flush)
	if err != nil {
		return err
	}
	return flush(node)
}

func (y yamlWriter) next() (*yaml.Node, error) { return y.read(nil) }

// read gives the next value. Of a list, it hands all but the last batch to flush, if there is one.
func (y yamlWriter) read(flush func(*yaml.Node) error) (*yaml.Node, error) {
	token, err := y.json.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.SequenceNode}
	switch token {
	case json.Delim('{'):
		node.Kind, flush = yaml.MappingNode, nil
	case json.Delim('['):
	default:
		return yamlScalar(token), nil
	}
	for y.json.More() {
		if flush != nil && len(node.Content) == yamlBatch {
			if err := flush(node); err != nil {
				return nil, err
			}
			node.Content = node.Content[:0]
		}
		child, err := y.next()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = y.json.Token()
	return node, err
}

func yamlScalar(token json.Token) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	switch value := token.(type) {
	case json.Number:
		node.Value = value.String()
	case bool:
		node.Value = strconv.FormatBool(value)
	case string:
		// The library quotes what it must, but does not keep the outer white space of every block.
		node.Tag, node.Value = "!!str", value
		if notText.MatchString(value) || strings.TrimSpace(value) != strings.TrimSuffix(value, "\n") || value == "\n" || strings.ContainsAny(value, "\u0085\u2028\u2029") {
			node.Style = yaml.DoubleQuotedStyle
		}
	}
	return node
}
