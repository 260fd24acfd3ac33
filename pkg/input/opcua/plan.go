package opcua

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/kind"
	"penstock/pkg/model"
)

const cannotSubscribe = "nodes cannot be subscribed to"

// variable is a node that is wanted, whose path is the name of its item.
type variable struct {
	*node
	sampling kind.OpcUaSampling
}

// problems counts nodes that have some trouble, and keeps the first few.
type problems struct {
	count    int
	examples []string
}

func (p *problems) add(node any, cause error) {
	const shown = 5
	if p.count++; p.count <= shown {
		p.examples = append(p.examples, fmt.Sprintf("%.200s (%v)", node, cause))
	}
}

func (p *problems) text(what string) string {
	if p.count == 0 {
		return ""
	} else if p.count > len(p.examples) {
		return fmt.Sprintf("%s (%d), such as %s", what, p.count, strings.Join(p.examples, ", "))
	}
	return fmt.Sprintf("%s (%d): %s", what, p.count, strings.Join(p.examples, ", "))
}

func (p *problems) err(what string) error {
	if p.count == 0 {
		return nil
	}
	return errors.New(p.text(what))
}

// planner gives each item one variable.
type planner struct {
	*session
	spec      *kind.OpcUaInput
	problems  problems
	variables []*variable
	byItem    map[string]*ua.NodeID
}

// plan finds the variables that the settings name. Listed nodes come first, so they can override a subtree's sampling.
func (s *session) plan(ctx context.Context, spec *kind.OpcUaInput) ([]*variable, *problems, error) {
	p := &planner{session: s, spec: spec, byItem: map[string]*ua.NodeID{}}
	if err := p.addListed(ctx); err != nil {
		return nil, nil, err
	}
	for _, entry := range spec.Subtrees {
		if err := p.addSubtree(ctx, entry); err != nil {
			return nil, nil, err
		}
	}
	return p.variables, &p.problems, nil
}

func (p *planner) add(n *node, entry kind.OpcUaNode) {
	if _, err := model.Resolve(model.MasterPath, n.path); err != nil {
		p.problems.add(n.id, err)
	} else if other := p.byItem[n.path]; other == nil {
		p.byItem[n.path], p.variables = n.id, append(p.variables, &variable{n, *cmp.Or(entry.Sampling, &p.spec.OpcUaSampling)})
	} else if other.String() != n.id.String() {
		p.problems.add(n.id, fmt.Errorf("its item %s is that of %s: give it another", n.path, other))
	}
}

func (p *planner) addListed(ctx context.Context) error {
	var nodes, unnamed []*node
	var entries []kind.OpcUaNode
	for _, entry := range p.spec.Nodes {
		id, err := p.resolve(entry.Node)
		if err != nil {
			p.problems.add(entry.Node, err)
			continue
		}
		n := &node{id: id, path: entry.Item, variable: true}
		if nodes, entries = append(nodes, n), append(entries, entry); n.path == "" {
			unnamed = append(unnamed, n)
		}
	}
	if err := cmp.Or(p.name(ctx, unnamed), p.walk(ctx, nodes, 0, func([]*node) error { return nil })); err != nil {
		return err
	}
	for i, n := range nodes {
		if n.path == "" {
			p.problems.add(n.id, cmp.Or(n.failure, errors.New("it has no name: give it an item")))
		} else {
			p.add(n, entries[i])
		}
	}
	return nil
}

// name prefers a string id to the browse name, which many nodes may share.
func (p *planner) name(ctx context.Context, nodes []*node) error {
	names, err := p.read(ctx, ua.AttributeIDBrowseName, idsOf(nodes))
	for i, v := range names {
		if n, name := nodes[i], valueAs[*ua.QualifiedName](v); n.id.Type() == ua.NodeIDTypeString {
			n.path = model.Escape(printable(n.id.StringID()))
		} else if name != nil {
			n.path = model.Escape(printable(name.Name))
		}
	}
	return err
}

// root finds where a walk starts. Its failure is set if there is no such node.
func (s *session) root(ctx context.Context, text string) (*node, error) {
	id, failure := s.resolve(text)
	if id == nil {
		return &node{failure: failure}, nil
	}
	class, err := s.read(ctx, ua.AttributeIDNodeClass, []*ua.NodeID{id})
	if err != nil {
		return nil, err
	} else if isBad(class[0].Status) {
		return &node{failure: statusError{class[0].Status}}, nil
	}
	return &node{id: id, variable: valueAs[int32](class[0]) == int32(ua.NodeClassVariable)}, nil
}

func (p *planner) addSubtree(ctx context.Context, entry kind.OpcUaNode) error {
	root, err := p.root(ctx, entry.Node)
	if err != nil {
		return err
	} else if root.failure != nil {
		p.problems.add(entry.Node, root.failure)
		return nil //nolint:nilerr // one subtree that is missing does not hold up the rest
	}
	if root.path = entry.Item; root.path == "" && root.variable {
		if err := p.name(ctx, []*node{root}); err != nil {
			return err
		}
	}
	found := false
	err = p.walk(ctx, []*node{root}, -1, func(nodes []*node) error {
		for _, n := range nodes {
			if n.variable {
				found = true
				p.add(n, entry)
			} else if n.failure != nil {
				p.problems.add(n.id, n.failure)
			}
		}
		return nil
	})
	if !found {
		p.problems.add(entry.Node, errors.New("it has no variables below it"))
	}
	return err
}

// findUnreadable reports the nodes that a subscription would fail for, or be broken by, without loading the server with one.
func (s *session) findUnreadable(ctx context.Context, nodes []*ua.NodeID, found func(index int, code ua.StatusCode)) error {
	for from := 0; from < len(nodes); from += perRequest {
		values, err := s.read(ctx, ua.AttributeIDValue, nodes[from:min(from+perRequest, len(nodes))])
		if err != nil {
			return err
		}
		for i, v := range values {
			if isOneOf(v.Status, ua.StatusBadNodeIDUnknown, ua.StatusBadNodeIDInvalid, ua.StatusBadAttributeIDInvalid,
				ua.StatusBadNotReadable, ua.StatusBadUserAccessDenied, ua.StatusBadDecodingError) {
				found(from+i, v.Status)
			}
		}
	}
	return nil
}
