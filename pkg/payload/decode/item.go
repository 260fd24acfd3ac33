package decode

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
)

// emptyName stands for an empty level of a topic or name of a member, which a path cannot hold.
const emptyName = "_"

var (
	placeholders = regexp.MustCompile(`\{\{|\{[^{}]*\}?`)
	topicLevels  = regexp.MustCompile(`^\{topic(?::([1-9]\d?)(-?))?\}$`)
)

type pieceKind uint8

const (
	textPiece pieceKind = iota
	levelPiece
	levelsPiece
	keyPiece
	keyPathPiece
)

// piece is a part of the property item.
type piece struct {
	kind   pieceKind
	text   string
	level  int   // the first one, from 1
	member field // of the key
}

// parseItem gives pieces that spell a full path. The first is text.
func parseItem(item, under string) ([]piece, error) {
	pieces := []piece{{}}
	addText := func(text string) {
		if pieces[len(pieces)-1].kind != textPiece {
			pieces = append(pieces, piece{})
		}
		pieces[len(pieces)-1].text += text
	}
	if item = cmp.Or(item, "{topic}"); item == "." {
		item = ""
	}
	if !strings.HasPrefix(item, "/") {
		addText(under + "/")
	}
	done := 0
	for _, at := range placeholders.FindAllStringIndex(item, -1) {
		addText(item[done:at[0]])
		done = at[1]
		switch name := item[at[0]:at[1]]; {
		case name == "{{":
			addText("{")
		case name == "{key}":
			pieces = append(pieces, piece{kind: keyPiece, member: field{}})
		case name == "{key_path}":
			pieces = append(pieces, piece{kind: keyPathPiece, member: field{}})
		case strings.HasPrefix(name, "{key.") && strings.HasSuffix(name, "}"):
			pieces = append(pieces, piece{kind: keyPiece, member: memberField(name[len("{key.") : len(name)-1])})
		case topicLevels.MatchString(name):
			parts := topicLevels.FindStringSubmatch(name)
			level, _ := strconv.Atoi(parts[1])
			if level > 0 && parts[2] == "" {
				pieces = append(pieces, piece{kind: levelPiece, level: level})
			} else {
				pieces = append(pieces, piece{kind: levelsPiece, level: max(level, 1)})
			}
		default:
			return nil, fmt.Errorf("%.64s is not one of {topic}, {topic:2}, {topic:2-}, {key}, {key.member} and {key_path}; write {{ for a brace", name)
		}
	}
	addText(item[done:])
	sample := ""
	for _, p := range pieces {
		if sample += p.text; p.kind != textPiece {
			sample += "x"
		}
	}
	_, err := model.Clean(sample)
	return pieces, err
}

// memberField reads the name of a member, in which / reaches into an object and ^ escapes.
func memberField(name string) field { return model.Split(name) }

// Root gives the path that every item of a source's decoder lies at or below.
func Root(settings kind.Decoding, path string) string {
	pieces, err := parseItem(settings.Item, path)
	if err != nil {
		return path
	}
	if len(pieces) > 1 {
		return model.Dir(pieces[0].text + "x")
	}
	root, _ := model.Clean(pieces[0].text)
	return root
}

// startPath sets the path to the message's item, which is empty for the root.
func (d *Decoder) startPath(topic string) error {
	d.path = d.path[:0]
	for _, p := range d.item {
		switch p.kind {
		case textPiece:
			if strings.HasPrefix(p.text, "/") {
				d.trimSlash()
			}
			d.path = append(d.path, p.text...)
		case levelPiece, levelsPiece:
			if err := d.appendLevels(topic, p); err != nil {
				return err
			}
		default:
			if err := d.appendKey(p); err != nil {
				return err
			}
		}
	}
	d.trimSlash()
	return nil
}

// trimSlash drops a final slash, unless it is escaped.
func (d *Decoder) trimSlash() {
	if rest, found := strings.CutSuffix(borrow(d.path), "/"); found && (len(rest)-len(strings.TrimRight(rest, "^")))%2 == 0 {
		d.path = d.path[:len(rest)]
	}
}

func (d *Decoder) appendLevels(topic string, p piece) error {
	level := 0
	for name := range strings.SplitSeq(topic, "/") {
		if level++; level > p.level {
			d.path = append(d.path, '/')
		}
		if level >= p.level {
			if d.path = appendName(d.path, name); p.kind == levelPiece {
				return nil
			}
		}
	}
	if p.kind == levelPiece {
		return fmt.Errorf("item takes level %d of the topic, which has %d", p.level, level)
	}
	return nil
}

func (d *Decoder) appendKey(p piece) error {
	if len(d.key.nodes) == 0 {
		return errors.New("item takes the key, and the record has none")
	}
	i := d.key.find(0, p.member)
	if !d.key.given(i) || !d.key.is(i, leaf) {
		return fmt.Errorf("item takes %s, which is not a single value", strings.Join(append(field{"the key"}, p.member...), "/"))
	}
	if v := d.key.nodes[i].value; p.kind == keyPathPiece && v.Type == vqt.String {
		d.trimSlash()
		d.appendID(v.Data)
	} else {
		d.path = appendNamed(d.path, v)
	}
	return nil
}

// appendID adds a tag id: the names of a path, and any other text as one name.
func (d *Decoder) appendID(id string) {
	if !strings.HasPrefix(id, "/") {
		d.path = appendName(append(d.path, '/'), id)
		return
	}
	if model.Within(id, d.stripPrefix) {
		id = id[len(d.stripPrefix):]
	}
	d.path = append(d.path, id...)
}

// appendNamed adds the name that a value spells.
func appendNamed(path []byte, v vqt.Value) []byte {
	switch {
	case v.Type == vqt.String:
		return appendName(path, v.Data)
	case v.Type == vqt.Bytes && v.Data != "":
		return hex.AppendEncode(path, []byte(v.Data))
	case v.Type == vqt.Bytes:
		return append(path, emptyName...)
	}
	return spell(path, v)
}

func appendName(path []byte, name string) []byte {
	for i := range len(name) {
		if name[i] == '/' || name[i] == '^' {
			return append(path, model.Escape(name)...)
		}
	}
	return append(path, cmp.Or(name, emptyName)...)
}
