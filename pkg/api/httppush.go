package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/client"
	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	"penstock/pkg/pointfile"
	"penstock/pkg/push"
	"penstock/pkg/wire"
	pb "penstock/proto/penstock/v1"
)

const (
	maxBody = client.MaxRequestSize
	// bodyBudget is for the bodies of all pushes over HTTP. A push waits for its share.
	bodyBudget = 2 * maxBody
	// leastShare stands for the buffers that even a small body needs.
	leastShare = 128 << 10
	// parsers is how many bodies may be points in memory at once, since gzip makes a small one large.
	parsers = 2
	// bodyPatience keeps a silent client from holding its share.
	bodyPatience = 2 * time.Minute
)

// httpPusher serves POST /api/push. A body is one request: it is read to its end first,
// so a bad line refuses all of it, and one batch number stands for all of it.
type httpPusher struct {
	*Node
	bodies, parsing *semaphore.Weighted
}

func (n *Node) pushHandler() http.Handler {
	return n.withLogin((&httpPusher{n, semaphore.NewWeighted(bodyBudget), semaphore.NewWeighted(parsers)}).serve)
}

type pushAnswer struct {
	Points int      `json:"points"`
	Items  int      `json:"items"`
	Notes  []string `json:"notes,omitempty"`
}

// post is one push over HTTP.
type post struct {
	*pusher
	// request has no points.
	request pb.PushRequest
	options pointfile.Options
	dryRun  bool
	// loaded is nil until the body is read.
	loaded *pointfile.Loaded
	// sent says that the points went to their owners.
	sent bool
}

func (h *httpPusher) serve(w http.ResponseWriter, r *http.Request) error {
	pusher, err := h.newPusher(r.Context())
	if err != nil {
		return err
	}
	defer pusher.stream.Close()
	p := &post{pusher: pusher}
	if err := h.push(w, r, p); err != nil {
		refusal := grpcstatus.Convert(translate(blame(err)))
		if refusal.Code() == codes.Unavailable {
			w.Header().Set("Retry-After", "1")
		}
		return grpcstatus.Errorf(refusal.Code(), "%s\n%s", p.place(refusal), p.outcome(refusal))
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(pushAnswer{p.loaded.Points, len(p.loaded.Names), p.loaded.Notes}) // a client that has left needs no answer
	return nil
}

func (h *httpPusher) push(w http.ResponseWriter, r *http.Request, p *post) error {
	if err := p.configure(r.URL.RawQuery); err != nil {
		return model.Invalid("%w", err)
	}
	// A subtree is checked for each item. This spares the node the bodies of those who may push nowhere.
	if err := p.caller.May(access.Push, p.caller.User.GetUnder()); err != nil {
		return err
	}
	share := max(r.ContentLength, leastShare)
	if r.ContentLength < 0 {
		share = maxBody
	} else if share > maxBody {
		return errLargeBody
	}
	if err := h.bodies.Acquire(r.Context(), share); err != nil {
		return err
	}
	defer h.bodies.Release(share)
	body, err := readBody(w, r)
	if err != nil {
		return err
	}
	receipt, err := h.send(r.Context(), p, body)
	if err != nil {
		return err
	}
	p.sent = true
	return receipt.Wait(r.Context())
}

// configure takes the parameters, which are named as the flags of ctl push.
func (p *post) configure(query string) error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&p.request.Under, "under", "", "")
	flags.StringVar(&p.request.Session, "session", "", "")
	flags.Uint64Var(&p.request.Batch, "batch", 0, "")
	flags.BoolVar(&p.dryRun, "dry-run", false, "")
	p.options.AddFlags(flags)
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return err
	}
	for name, values := range parameters {
		flag := flags.Lookup(strings.ReplaceAll(name, "_", "-"))
		switch value := values[0]; {
		case flag == nil:
			var names []string
			flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
			return fmt.Errorf("unknown parameter %.60q: use %s", name, strings.Join(names, ", "))
		case len(values) > 1:
			err = errors.New("it is given twice")
		case value == "":
			err = flag.Value.Set(flag.NoOptDefVal)
		case flag.Name == "timezone": // where an unescaped + has become a space
			err = flag.Value.Set(strings.ReplaceAll(value, " ", "+"))
		default:
			err = flag.Value.Set(value)
		}
		if err != nil {
			return fmt.Errorf("the parameter %s: %w", name, err)
		}
	}
	if p.request.Session == "" && p.request.Batch != 0 {
		return errors.New("a batch number needs a session")
	}
	return nil
}

var errLargeBody = grpcstatus.Errorf(codes.ResourceExhausted, "the body is larger than the limit of %d MiB: split it, or use ctl push", maxBody>>20)

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return nil, model.Invalid("the body is a form: send the file itself, as curl --data-binary does")
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience)) // which the node's server supports
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errLargeBody
	} else if err != nil {
		return nil, model.Invalid("the body did not arrive whole: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return body.Bytes(), nil
}

// flagName finds where a reader's message advises a flag.
var flagName = regexp.MustCompile(`(pass|check|or|out) --([a-z-]+)`)

func (h *httpPusher) send(ctx context.Context, p *post, body []byte) (receipt push.Receipt, err error) {
	origin, err := p.origin(&p.request)
	if err != nil {
		return receipt, err
	}
	if err := h.parsing.Acquire(ctx, 1); err != nil {
		return receipt, err
	}
	defer h.parsing.Release(1)
	now := h.Now() // one time keeps a scan together
	p.options.Now = func() time.Time { return now }
	loaded, err := pointfile.Load(body, p.options, wire.MaxPoints, wire.MaxData)
	switch {
	case errors.Is(err, pointfile.ErrTooLarge):
		return receipt, grpcstatus.Errorf(codes.ResourceExhausted, "%v: split it, or use ctl push", err)
	case err != nil:
		return receipt, model.Invalid("%s", flagName.ReplaceAllString(err.Error(), "$1 the parameter $2"))
	}
	if p.loaded = loaded; p.dryRun {
		return receipt, nil
	}
	return p.stream.Send(push.Request{Points: &loaded.Batch, Names: loaded.Names, Under: p.request.Under, Origin: origin})
}

// place gives a refusal's message, with the line of the point that it blames.
func (p *post) place(refusal *grpcstatus.Status) string {
	if len(refusal.Details()) > 0 {
		if i := wire.Blamed(refusal.Err(), &p.loaded.Batch, p.loaded.Names); i >= 0 {
			return fmt.Sprintf("line %d: %s", p.loaded.Lines[i], refusal.Message())
		}
	}
	return refusal.Message()
}

// outcome says what became of a refused push.
func (p *post) outcome(refusal *grpcstatus.Status) string {
	const safe = "sending them again with the same session and batch stores each once"
	switch {
	case p.loaded == nil || !p.sent && len(refusal.Details()) > 0:
	case p.severalOwners():
		return "the points have several owners, and each accepted all of its own or none; " + safe
	case p.sent && len(refusal.Details()) == 0:
		return "all of the points or none were accepted; " + safe
	}
	return "nothing was accepted"
}

func (p *post) severalOwners() bool {
	tree, owners := p.Model.Tree(), map[uint64]bool{}
	for _, name := range p.loaded.Names {
		if _, owner, err := p.Locate(tree, p.request.Under, name); err == nil {
			owners[owner.ID] = true
		}
	}
	return len(owners) > 1
}
