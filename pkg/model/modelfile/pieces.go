package modelfile

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
)

// The parser holds all of a document's nodes, which take twenty times its text. So a long list of
// objects is parsed in pieces of about this size, each while the one before is being read.
const pieceSize = 64 << 10

// errEntangled means that a file cannot be read in pieces: it has a fault, an alias
// whose anchor is in another piece, or a cut fell elsewhere than between two objects.
var errEntangled = errors.New("the pieces do not stand alone")

var firstEntry = regexp.MustCompile(`(?m)^` + objectsKey + `:(?:\s*#.*)*\s*\n( *)- `)

// documents yields the root of each document in a text.
func documents(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		loader, err := yaml.NewLoader(bytes.NewReader(text))
		for err == nil {
			var document yaml.Node
			if err = loader.Load(&document); err == nil && slices.ContainsFunc(document.Content, func(root *yaml.Node) bool { return !yield(root, nil) }) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}

// inPieces yields documents that together mean what the text does, or fails with errEntangled.
func inPieces(text []byte, size int) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		match := firstEntry.FindSubmatch(text)
		// The parser counts lines at these too.
		if len(text) <= size || match == nil || bytes.ContainsAny(text, "\r\u0085\u2028\u2029") {
			yield(nil, errEntangled)
			return
		}
		parsed, stop := make(chan *yaml.Node, 1), make(chan struct{})
		var err error
		go func() {
			defer close(parsed)
			err = parsePieces(text, string(match[1]), size, func(root *yaml.Node) bool {
				select {
				case parsed <- root:
					return true
				case <-stop:
					return false
				}
			})
		}()
		wanted := true
		for root := range parsed {
			if wanted {
				if wanted = yield(root, nil); !wanted {
					close(stop)
				}
			}
		}
		if wanted && err != nil {
			yield(nil, err)
		}
	}
}

// parsePieces cuts before lines that look like the start of an object. A cut within quotes or brackets leaves them unclosed.
func parsePieces(text []byte, indent string, size int, yield func(*yaml.Node) bool) error {
	entry, head, lines := []byte("\n"+indent+"- "), "", 0
	for len(text) > 0 {
		end := len(text)
		if i := bytes.Index(text[min(size, end):], entry); i >= 0 {
			end = size + i + 1
		}
		var roots []*yaml.Node
		for root, err := range documents(append([]byte(head), text[:end]...)) {
			if err != nil {
				return errEntangled
			}
			shiftLines(root, lines)
			roots = append(roots, root)
		}
		if end < len(text) && (len(roots) == 0 || !endsInObjects(roots[len(roots)-1], len(indent)) || bytes.Contains(text[:end], []byte("\n..."))) {
			return errEntangled
		}
		if slices.ContainsFunc(roots, func(root *yaml.Node) bool { return !yield(root) }) {
			break
		}
		if lines += bytes.Count(text[:end], []byte("\n")); head == "" {
			head, lines = objectsKey+":\n", lines-1
		}
		text = text[end:]
	}
	return nil
}

// endsInObjects reports whether a document ends with the list of objects, one below the other at that indent.
func endsInObjects(root *yaml.Node, indent int) bool {
	if root.Kind != yaml.MappingNode || root.Style != 0 || root.Column != 1 {
		return false
	}
	key, list := root.Content[len(root.Content)-2], root.Content[len(root.Content)-1]
	return key.Value == objectsKey && list.Kind == yaml.SequenceNode && list.Style == 0 && list.Column == indent+1
}

func shiftLines(n *yaml.Node, by int) {
	n.Line += by
	for _, child := range n.Content {
		shiftLines(child, by)
	}
}
