// Package modelfile reads and writes the YAML form of the model.
package modelfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	penstockv1 "penstock/proto/penstock/v1"
)

// The keys of a model file that are not properties.
const (
	objectsKey    = "objects"
	pathKey       = "path"
	kindKey       = "kind"
	revisionKey   = "revision"
	scriptFileKey = "script_file"
	// sparePrefix starts a top-level key that is ignored, as a home for anchors.
	sparePrefix = "x-"
)

// maxFile is that of a change, since an edit is no smaller than its text.
const maxFile = model.MaxChange

// Read gives one edit for each object in a model file. Name is the file's path,
// which errors cite and to which script_file is relative.
//
// Read checks all that the file alone can tell. References are checked when the
// edits are applied, and for that they carry their lines. A fault in the file is
// a model.ErrInvalid.
func Read(r io.Reader, name string) ([]*penstockv1.Edit, error) {
	text, err := readText(r, name, maxFile)
	if errors.Is(err, errTooLong) {
		return nil, model.Invalid("%s is larger than %s, the limit for a model file: split it", name, kind.Size(maxFile))
	} else if err != nil {
		return nil, err
	}
	return parse(text, name, pieceSize)
}

func parse(text []byte, name string, pieceSize int) ([]*penstockv1.Edit, error) {
	edits, err := gather(inPieces(text, pieceSize), text, name)
	if errors.Is(err, errEntangled) {
		return gather(documents(text), text, name)
	}
	return edits, err
}

func gather(roots iter.Seq2[*yaml.Node, error], text []byte, name string) ([]*penstockv1.Edit, error) {
	f := file{name: name, seen: map[string]int{}, scripts: map[string]string{}, room: freeExpansion + expansionFactor*int64(len(text))}
	for root, err := range roots {
		if err != nil {
			return nil, f.syntaxError(err, text)
		} else if err := f.document(root); err != nil {
			return nil, err
		}
	}
	if !f.listed {
		return nil, model.Invalid("%s has no objects: a model file starts with %q", name, objectsKey+":")
	}
	return f.edits, nil
}

// file gathers the objects of all documents.
type file struct {
	name    string
	listed  bool // a document had the objects key
	edits   []*penstockv1.Edit
	seen    map[string]int    // the line of each path
	steps   int               // see step
	room    int64             // see expand
	size    int               // of the edits
	scripts map[string]string // by file name
	lines   strings.Builder   // of the object in hand
	checker model.Checker
}

func (f *file) errorAt(line int, format string, args ...any) error {
	return model.Invalid("%s:%d: %w", f.name, line, fmt.Errorf(format, args...))
}

func (f *file) syntaxError(err error, text []byte) error {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok || fault.Mark.Line == 0 {
		return model.Invalid("%s is not valid YAML: %w", f.name, err)
	}
	message := fault.Message
	if start := fault.ContextMark.Line; start != 0 && start != fault.Mark.Line {
		message += fmt.Sprintf(", %s that starts on line %d", fault.ContextMsg, start)
	}
	// Editors do not show these.
	if lines := bytes.SplitN(text, []byte("\n"), fault.Mark.Line+1); len(lines) >= fault.Mark.Line {
		if line := string(lines[fault.Mark.Line-1]); strings.HasPrefix(strings.TrimLeft(line, " "), "\t") {
			message += "; indent with spaces, not tabs"
		} else if strings.Contains(line+string(lines[max(fault.Mark.Line-2, 0)]), "\u00a0") {
			message += "; this line or the one before holds a no-break space, as in text copied from a web page"
		}
	}
	return f.errorAt(fault.Mark.Line, "not valid YAML: %s", message)
}

func (f *file) document(root *yaml.Node) error {
	if isNull(root) {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		return f.errorAt(root.Line, "expected %q, and below it a list of objects", objectsKey+":")
	}
	f.steps = 0
	members, err := f.members(root)
	if err != nil {
		return err
	}
	for _, m := range members {
		switch {
		case strings.HasPrefix(m.name, sparePrefix):
			continue
		case !strings.EqualFold(m.name, objectsKey):
			return f.errorAt(m.line, "unknown key %.64q: objects are listed below %q, and a key that only holds anchors starts with %q",
				m.name, objectsKey, sparePrefix)
		case m.value.Kind != yaml.SequenceNode && !isNull(m.value):
			return f.errorAt(m.line, "%s must be a list, in which each object starts with %q", objectsKey, "- path:")
		}
		f.listed = true
		private := m.value.Anchor == "" && root.Anchor == "" && slices.Contains(root.Content, m.value) // no alias can lead here
		for i, node := range m.value.Content {
			if err := f.object(node); err != nil {
				return err
			}
			if private { // its nodes take far more memory than its edit
				m.value.Content[i] = nil
			}
		}
	}
	return nil
}
