package console

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	pb "penstock/proto/penstock/v1"
)

const maxLogin = 1 << 10

// logIn opens a session for a token whose user may view anything.
func (c *console) logIn(r call) error {
	body, err := r.body(maxLogin)
	if err != nil {
		return err
	}
	var login struct{ Token string }
	if json.Unmarshal(body, &login) != nil || strings.ContainsFunc(login.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return status.Error(codes.Unauthenticated, "that is not a token: `ctl user add` prints one")
	}
	who, err := pb.NewConsoleServiceClient(c.node).Introduce(as(r.Context(), login.Token), &pb.IntroduceRequest{})
	if err == nil {
		c.sessions.close(r.Request)
		http.SetCookie(r.w, cookie(r.Request, c.sessions.open(who.User, login.Token)))
	}
	return err
}

func (c *console) logOut(r call) error {
	c.sessions.close(r.Request)
	gone := cookie(r.Request, "")
	gone.MaxAge = -1
	http.SetCookie(r.w, gone)
	return nil
}

// description is what a page needs before it draws anything.
type description struct {
	*pb.IntroduceResponse
	Now   time.Time     `json:"now"`
	Kinds []declaration `json:"kinds"`
	// Common names the properties that every kind has.
	Common []string `json:"common"`
}

type declaration struct {
	Name kind.Name `json:"name"`
	Doc  string    `json:"doc"`
	// Class is "component", "store", "source" or "other".
	Class  string          `json:"class"`
	Inputs []*schema.Input `json:"inputs"`
}

func (c *console) describe(r call) error {
	session, err := c.sessions.of(r.Request)
	if err != nil {
		return err
	}
	who, err := pb.NewConsoleServiceClient(c.node).Introduce(as(r.Context(), session.token), &pb.IntroduceRequest{})
	if err != nil {
		return err
	}
	answer := description{IntroduceResponse: who, Now: c.sessions.now(), Common: schema.Root(kind.FolderKind).Names()}
	for _, d := range kind.All() {
		answer.Kinds = append(answer.Kinds, declaration{d.Name, d.Doc, classOf(d.Name), schema.Inputs(d.Name)})
	}
	return r.send(answer)
}

func classOf(k kind.Name) string {
	switch {
	case k.IsComponent():
		return "component"
	case k.IsSource(): // even one that takes points too
		return "source"
	case k.IsStore():
		return "store"
	}
	return "other"
}
