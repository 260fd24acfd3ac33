// Package action is the JSON action API of brokers. It holds only sessions:
// each action is a call of the model's or the topics' service, as its user.
package action

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/schema"
)

const maxRequest = 2 << 20

// An errorCode is badToken, or otherCodes plus the gRPC code.
const (
	badToken   = 12031
	otherCodes = 1000
)

// Node is what the actions need of the node that serves them.
type Node struct {
	// Self is the node's id in Tree.
	Self uint64
	Tree func() *model.Tree
	// Admit gives the context of a call with a user's bearer token.
	Admit func(ctx context.Context, token string) (context.Context, error)
	Conn  func(node uint64) grpc.ClientConnInterface
	// Translate gives an error its gRPC code.
	Translate func(error) error
	Now       func() time.Time
}

// Handler serves POST /api.
type Handler struct {
	node     Node
	sessions sessions
}

// New makes a handler that has no sessions.
func New(node Node) *Handler { return &Handler{node: node, sessions: sessions{now: node.Now}} }

type request struct {
	Action    string          `json:"action"`
	Params    json.RawMessage `json:"params"`
	AuthToken string          `json:"authToken"`
	RequestID json.RawMessage `json:"requestId"`
}

type reply struct {
	AuthToken    string          `json:"authToken,omitempty"`
	Result       map[string]any  `json:"result"`
	RequestID    json.RawMessage `json:"requestId,omitempty"`
	ErrorCode    int             `json:"errorCode"`
	ErrorMessage string          `json:"errorMessage"`
	Warnings     []string        `json:"warnings,omitempty"`
}

// call is one action in progress.
type call struct {
	*Handler
	*reply
	params  params
	tree    *model.Tree
	session session
	caller  access.Caller
	broker  *model.Object
	// outdated is set once the master has shown that this node's slice may be behind.
	outdated bool
}

type action struct {
	name  string
	right access.Right // at the broker; none for the actions of sessions
	run   func(*call, context.Context) error
}

func actions() []action {
	return []action{
		{"createSession", "", (*call).createSession},
		{"pingSession", "", (*call).pingSession},
		{"deleteSession", "", (*call).deleteSession},
		{"configureTopic", access.Edit, (*call).configureTopic},
		{"listTopics", access.View, (*call).listTopics},
		{"describeTopics", access.View, (*call).describeTopics},
		{"deleteTopic", access.Edit, (*call).deleteTopic},
		{"configureBrokerConnection", access.Edit, (*call).configureConnection},
		{"listBrokerConnections", access.View, func(c *call, ctx context.Context) error { return c.listFolder(ctx, connections, kind.ConnectionKind) }},
		{"describeBrokerConnections", access.View, (*call).describeConnections},
		{"deleteBrokerConnection", access.Edit, (*call).deleteConnection},
		{"createTransform", access.Edit, (*call).createTransform},
		{"alterTransform", access.Edit, (*call).alterTransform},
		{"listTransforms", access.View, func(c *call, ctx context.Context) error { return c.listFolder(ctx, transforms, kind.TransformKind) }},
		{"deleteTransform", access.Edit, (*call).deleteTransform},
	}
}

// ServeHTTP answers 200 to a failed action too, since clients of this API look at errorCode.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{Handler: h, reply: &reply{Result: map[string]any{}}}
	if err := c.serve(r.Context(), http.MaxBytesReader(w, r.Body, maxRequest)); err != nil {
		refusal := status.Convert(h.node.Translate(err))
		if c.ErrorCode, c.ErrorMessage = otherCodes+int(refusal.Code()), refusal.Message(); refusal.Code() == codes.Unauthenticated {
			c.ErrorCode = badToken
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(c.reply) // a client that has left needs no answer
}

func (c *call) serve(ctx context.Context, body io.Reader) error {
	var req request
	text, err := io.ReadAll(body)
	if errors.As(err, new(*http.MaxBytesError)) {
		return model.Invalid("the request is larger than %s", kind.Size(maxRequest))
	} else if err == nil {
		err = json.Unmarshal(text, &req)
	}
	if c.AuthToken, c.RequestID = req.AuthToken, req.RequestID; err != nil {
		return model.Invalid("the request must be a JSON object with an action and its params: %v", err)
	}
	if len(req.Params) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(req.Params))
		if decoder.UseNumber(); decoder.Decode(&c.params.members) != nil {
			return model.Invalid("params must be an object")
		}
	}
	var names []string
	for _, a := range actions() {
		if names = append(names, a.name); strings.EqualFold(a.name, req.Action) {
			return c.perform(ctx, a)
		}
	}
	return model.Invalid("unknown action %.64q; the nearest is %q", req.Action, schema.Nearest(req.Action, names))
}

func (c *call) perform(ctx context.Context, a action) (err error) {
	c.params.fault = new(error)
	if a.right != "" {
		if ctx, err = c.logIn(ctx); err == nil {
			err = c.chooseBroker()
		}
		if err == nil {
			err = c.caller.May(a.right, c.broker.Path)
		}
		if err != nil {
			return err
		}
	}
	return a.run(c, access.OnBehalf(ctx))
}

// chooseBroker takes the one that the request names, or else the only one on this node's component, or else the only one.
func (c *call) chooseBroker() error {
	visible, own := map[string]*model.Object{}, map[string]*model.Object{}
	for _, o := range c.tree.Actors() {
		if o.Kind == kind.BrokerKind && model.Within(o.Path, c.caller.User.Under) {
			if visible[o.Path] = o; c.tree.Owner(o.Path).ID == c.tree.ByID(c.node.Self).ComponentID() {
				own[o.Path] = o
			}
		}
	}
	paths := slices.Sorted(maps.Keys(visible))
	switch named := c.params.text("broker"); {
	case len(visible) == 0:
		return model.Refuse(model.ErrNotFound, "there is no Broker that user %s reaches: create one with `ctl create Broker PATH`", c.caller.User.Name)
	case named != "":
		if c.broker = visible[named]; c.broker == nil {
			return model.Refuse(model.ErrNotFound, "there is no broker %.200q; the nearest is %s", named, schema.Nearest(named, paths))
		}
	case len(own) == 1:
		c.broker = slices.Collect(maps.Values(own))[0]
	case len(visible) == 1:
		c.broker = visible[paths[0]]
	default:
		return model.Invalid("there are %d brokers: set params.broker to the path of one, such as %s", len(paths), paths[0])
	}
	return nil
}

func (c *call) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}
