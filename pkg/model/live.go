package model

import (
	"context"
	"sync/atomic"
)

// Live is the latest of a series of trees. One goroutine sets it, and any may follow it.
type Live struct{ current atomic.Pointer[edition] }

type edition struct {
	tree     *Tree
	replaced chan struct{}
}

// NewLive starts a series.
func NewLive(tree *Tree) *Live {
	var l Live
	l.current.Store(&edition{tree, make(chan struct{})})
	return &l
}

// Set replaces the tree, and wakes those who wait for a later one.
func (l *Live) Set(tree *Tree) { close(l.current.Swap(&edition{tree, make(chan struct{})}).replaced) }

// Tree gives the latest tree.
func (l *Live) Tree() *Tree { return l.current.Load().tree }

// Await gives the latest tree, once it has at least that version.
func (l *Live) Await(ctx context.Context, version uint64) (*Tree, error) {
	for {
		e := l.current.Load()
		if e.tree.version >= version {
			return e.tree, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-e.replaced:
		}
	}
}
