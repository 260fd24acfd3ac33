package push

import (
	"strings"
	"sync"

	"penstock/pkg/model"
)

// maxLocated bounds what a Router remembers, in bytes.
const maxLocated = 2 << 20

// located remembers where names lead in the latest model. A stream looks each name up
// once, but a unary call or a push over HTTP is a new stream every time.
type located struct {
	mu     sync.Mutex
	tree   *model.Tree
	places map[relative]place
	size   int
}

type relative struct{ under, name string }

type place struct {
	path  string
	owner *model.Object
}

// recall is Locate, from memory if it can.
func (r *Router) recall(tree *model.Tree, under, name string) (string, *model.Object, error) {
	l := &r.located
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tree != tree {
		l.tree, l.places, l.size = tree, map[relative]place{}, 0
	}
	if p, known := l.places[relative{under, name}]; known {
		return p.path, p.owner, nil
	}
	path, owner, err := r.Locate(tree, under, name)
	if err == nil && l.size < maxLocated {
		const entrySize = 96
		l.places[relative{strings.Clone(under), strings.Clone(name)}] = place{path, owner}
		l.size += entrySize + len(under) + len(name) + len(path)
	}
	return path, owner, err
}
