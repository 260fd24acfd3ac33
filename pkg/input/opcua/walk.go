package opcua

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"penstock/pkg/input/opcua/channel"
	"penstock/pkg/model"
)

// maxNodes bounds a walk, and so the memory that a server can make it take.
const maxNodes = 1_000_000

var errTooManyNodes = fmt.Errorf("there are more than %d nodes: name smaller subtrees", maxNodes)

// node is an object or a variable.
type node struct {
	id *ua.NodeID
	// path leads to it from where the walk started, in escaped names.
	path     string
	variable bool
	units    string
	// failure is why it could not be browsed.
	failure error
}

func (n *node) nodeID() *ua.NodeID { return n.id }

func idsOf[N interface{ nodeID() *ua.NodeID }](nodes []N) []*ua.NodeID {
	ids := make([]*ua.NodeID, len(nodes))
	for i, n := range nodes {
		ids[i] = n.nodeID()
	}
	return ids
}

// walk visits some nodes and then each level below them, down to depth, unless that is negative. A node that
// several references lead to is visited once. Properties and the Server object are left out, unless they are where it starts.
func (s *session) walk(ctx context.Context, level []*node, depth int, visit func([]*node) error) error {
	seen := map[string]bool{}
	for _, n := range level {
		seen[n.id.String()] = true
	}
	for ; len(level) > 0; depth-- {
		var next []*node
		for nodes := range slices.Chunk(level, perRequest) {
			children, err := s.expand(ctx, nodes, depth != 0)
			if err == nil {
				err = visit(nodes)
			}
			if err != nil {
				return err
			}
			for _, child := range children {
				if key := child.id.String(); !seen[key] {
					seen[key], next = true, append(next, child)
				}
			}
			if len(seen) > maxNodes {
				return errTooManyNodes
			}
		}
		level = next
	}
	return nil
}

// expand gives nodes their units, and lists their children if they are wanted.
func (s *session) expand(ctx context.Context, nodes []*node, wanted bool) (children []*node, err error) {
	if !wanted {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !n.variable })
	}
	results, err := inRequests(nodes, s.limits.perBrowse, func(nodes []*node) ([]*ua.BrowseResult, error) { return s.browse(ctx, nodes) })
	if err != nil {
		return nil, fmt.Errorf("browsing: %w", err)
	}
	var measured []*node
	var properties []*ua.NodeID
	for i, n := range nodes {
		if isBad(results[i].StatusCode) {
			n.failure = statusError{results[i].StatusCode}
		}
		var below []*ua.ReferenceDescription
		for _, ref := range results[i].References {
			target := s.local(ref.NodeID)
			switch ref.NodeID.NodeID = target; {
			case target == nil, isStandard(target, id.Server):
			case ref.BrowseName.Name == "EngineeringUnits" && n.variable:
				measured, properties = append(measured, n), append(properties, target)
			case wanted && !isStandard(ref.ReferenceTypeID, id.HasProperty, id.HasNotifier, id.HasEventSource):
				below = append(below, ref)
			}
		}
		children = append(children, nameChildren(n, below)...)
	}
	values, err := s.read(ctx, ua.AttributeIDValue, properties)
	for i, v := range values {
		measured[i].units = unitsOf(v)
	}
	return children, err
}

// local gives nil for a node of another server.
func (s *session) local(target *ua.ExpandedNodeID) *ua.NodeID {
	text := target.NodeID.String()
	if target.NamespaceURI != "" {
		text = "nsu=" + target.NamespaceURI + ";" + text
	}
	// Parsing also drops the flags of the expanded form, which a request must not have.
	if plain, err := s.resolve(text); err == nil && target.ServerIndex == 0 {
		return plain
	}
	return nil
}

func unitsOf(v channel.Value) string {
	const longest = 100
	units := valueAs[string](v)
	if boxed := valueAs[*ua.ExtensionObject](v); boxed != nil {
		if information, ok := boxed.Value.(*ua.EUInformation); ok {
			units = information.DisplayName.Text
		}
	}
	return fmt.Sprintf("%.*s", longest, printable(units))
}

// nameChildren adds their ids to the names of siblings that share one, so that no item depends on the server's order.
func nameChildren(parent *node, refs []*ua.ReferenceDescription) (children []*node) {
	first, shared := map[string]string{}, map[string]bool{}
	for _, ref := range refs {
		name, key := printable(ref.BrowseName.Name), ref.NodeID.NodeID.String()
		if first[name] == "" {
			first[name] = key
		}
		shared[name] = shared[name] || first[name] != key || name == "" || name == "." || name == ".."
	}
	for _, ref := range refs {
		name := printable(ref.BrowseName.Name)
		if shared[name] {
			name = strings.TrimSpace(fmt.Sprintf("%s (%s)", name, printable(ref.NodeID.NodeID.String())))
		}
		children = append(children, &node{id: ref.NodeID.NodeID, path: join(parent.path, model.Escape(name)), variable: ref.NodeClass == ua.NodeClassVariable})
	}
	slices.SortFunc(children, func(a, b *node) int { return strings.Compare(a.path, b.path) })
	return children
}

func join(parent, below string) string {
	if parent == "" || below == "" {
		return parent + below
	}
	return parent + "/" + below
}

// printable replaces what a path cannot hold.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, name)
}

// browse gives all the references of each node, however many answers that takes.
func (s *session) browse(ctx context.Context, nodes []*node) ([]*ua.BrowseResult, error) {
	req := &ua.BrowseRequest{View: &ua.ViewDescription{ViewID: standard(0)}}
	for _, n := range nodes {
		req.NodesToBrowse = append(req.NodesToBrowse, &ua.BrowseDescription{
			NodeID: n.id, BrowseDirection: ua.BrowseDirectionForward, ReferenceTypeID: standard(id.HierarchicalReferences), IncludeSubtypes: true,
			NodeClassMask: uint32(ua.NodeClassObject | ua.NodeClassVariable),
			ResultMask:    uint32(ua.BrowseResultMaskReferenceTypeID | ua.BrowseResultMaskNodeClass | ua.BrowseResultMaskBrowseName),
		})
	}
	answer, err := call[*ua.BrowseResponse](ctx, s, req, 0)
	if err != nil {
		return nil, err
	}
	var crowded error
	for _, result := range answer.Results {
		for count := 0; len(result.ContinuationPoint) > 0; {
			next, err := call[*ua.BrowseNextResponse](ctx, s, &ua.BrowseNextRequest{ContinuationPoints: [][]byte{result.ContinuationPoint}}, 0)
			if err != nil {
				return nil, err
			} else if len(next.Results) != 1 {
				return nil, statusError{ua.StatusBadUnknownResponse}
			}
			more := next.Results[0]
			if count += 1 + len(more.References); count > maxNodes {
				return nil, errTooManyNodes
			}
			result.StatusCode, result.ContinuationPoint, result.References = more.StatusCode, more.ContinuationPoint, append(result.References, more.References...)
		}
		if result.StatusCode == ua.StatusBadNoContinuationPoints && len(nodes) > 1 {
			crowded = result.StatusCode
		}
	}
	return answer.Results, crowded
}
