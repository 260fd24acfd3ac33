package opcua

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"penstock/pkg/input/opcua/channel"
)

// perRequest is the most operations in one request, whatever the server allows.
const perRequest = 1000

// limits are a server's own. Zero means that it states none.
type limits struct {
	perRead, perBrowse, perMonitor, perSubscription int
}

func standard(n uint32) *ua.NodeID { return ua.NewNumericNodeID(0, n) }

// isStandard reports whether a node is one of those that the specification numbers.
func isStandard(node *ua.NodeID, numbers ...uint32) bool {
	return node.Namespace() == 0 && node.Type() <= ua.NodeIDTypeNumeric && slices.Contains(numbers, node.IntID())
}

// learn reads the server's namespaces and limits.
func (s *session) learn(ctx context.Context) error {
	values, err := s.read(ctx, ua.AttributeIDValue, []*ua.NodeID{
		standard(id.Server_NamespaceArray),
		standard(id.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead),
		standard(id.Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse),
		standard(id.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall),
		standard(id.Server_ServerCapabilities_MaxMonitoredItemsPerSubscription),
	})
	if err != nil {
		return err
	}
	s.namespaces = valueAs[[]string](values[0])
	for i, limit := range []*int{&s.limits.perRead, &s.limits.perBrowse, &s.limits.perMonitor, &s.limits.perSubscription} {
		*limit = int(valueAs[uint32](values[i+1]) & (1<<31 - 1))
	}
	return nil
}

// valueAs gives the zero value for any other type.
func valueAs[T any](v channel.Value) T {
	value, _ := v.Any().(T)
	return value
}

// least is the smallest of some limits, of which 0 is none.
func least(limits ...int) (n int) {
	for _, limit := range limits {
		if limit > 0 && (n == 0 || limit < n) {
			n = limit
		}
	}
	return n
}

// inRequests gives a result for each operation. It halves its requests for a server that states no limit, or a wrong one,
// and to single out an answer that cannot be decoded.
func inRequests[Operation, Result any](all []Operation, limit int, send func([]Operation) ([]Result, error)) (results []Result, err error) {
	for size := least(limit, perRequest); len(all) > 0; {
		part := all[:min(size, len(all))]
		answers, err := send(part)
		switch {
		case len(part) > 1 && (errors.Is(err, errGarbled) ||
			isOneOf(err, ua.StatusBadTooManyOperations, ua.StatusBadRequestTooLarge, ua.StatusBadResponseTooLarge, ua.StatusBadNoContinuationPoints)):
			size = len(part) / 2
		case err != nil:
			return nil, err
		case len(answers) != len(part):
			return nil, fmt.Errorf("the server gave %d results for %d operations", len(answers), len(part))
		default:
			results, all = append(results, answers...), all[len(part):]
		}
	}
	return results, nil
}

func attribute(node *ua.NodeID, which ua.AttributeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: node, AttributeID: which, DataEncoding: &ua.QualifiedName{}}
}

func (s *session) read(ctx context.Context, which ua.AttributeID, nodes []*ua.NodeID) ([]channel.Value, error) {
	return inRequests(nodes, s.limits.perRead, func(nodes []*ua.NodeID) ([]channel.Value, error) {
		req := &ua.ReadRequest{TimestampsToReturn: ua.TimestampsToReturnBoth}
		for _, node := range nodes {
			req.NodesToRead = append(req.NodesToRead, attribute(node, which))
		}
		answer, err := call[*channel.Values](ctx, s, req, 0)
		if len(nodes) == 1 && errors.Is(err, errGarbled) {
			return []channel.Value{{Status: ua.StatusBadDecodingError}}, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading: %w", err)
		}
		return answer.Results, nil
	})
}

// resolve takes an id that passed kind.CheckNodeID.
func (s *session) resolve(text string) (*ua.NodeID, error) {
	if rest, byURI := strings.CutPrefix(text, "nsu="); byURI {
		uri, identifier, _ := strings.Cut(rest, ";")
		index := slices.Index(s.namespaces, uri)
		if index < 0 {
			index = slices.Index(s.namespaces, strings.NewReplacer("%3B", ";", "%3b", ";", "%25", "%").Replace(uri))
		}
		if index < 0 {
			return nil, fmt.Errorf("the server has no such namespace, only %.300s", strings.Join(s.namespaces, ", "))
		}
		text = fmt.Sprintf("ns=%d;%s", index, identifier)
	} else if !strings.HasPrefix(text, "ns=") {
		text = "ns=0;" + text // or a semicolon in the identifier would be taken for the separator
	}
	return ua.ParseNodeID(text)
}

func (s *session) byURI(node *ua.NodeID) string {
	index := int(node.Namespace())
	if index == 0 || index >= len(s.namespaces) {
		return node.String()
	}
	_, identifier, _ := strings.Cut(node.String(), ";")
	return "nsu=" + strings.NewReplacer(";", "%3B", "%", "%25").Replace(s.namespaces[index]) + ";" + identifier
}
