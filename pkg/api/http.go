package api

import (
	"context"
	"io"
	"net/http"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"penstock/pkg/console"
	"penstock/pkg/identity/access"
	pb "penstock/proto/penstock/v1"
)

// NewHandler makes what a node serves over HTTP.
func NewHandler(n *Node) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	n.addRoutes(mux)
	mux.Handle(console.Prefix, console.New(n.Conn(n.Local.Self), n.Now))
	mux.Handle("GET /{$}", http.RedirectHandler(console.Prefix, http.StatusFound))
	// Browsers send a basic login with other sites' requests too.
	return http.NewCrossOriginProtection().Handler(mux)
}

// withLogin admits users as the gRPC server does, so serve can call its handlers with the request's context.
func (n *Node) withLogin(serve func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization := r.Header.Values(access.Header)
		if _, token, ok := r.BasicAuth(); ok {
			authorization = []string{"Bearer " + token}
		}
		w.Header().Set("Cache-Control", "no-store")
		err := n.whileAdmitted(r.Context(), authorization, func(ctx context.Context, _ func() error) error { return serve(w, r.WithContext(ctx)) })
		if err == nil {
			return
		}
		refusal := grpcstatus.Convert(translate(err))
		if refusal.Code() == codes.Unauthenticated {
			w.Header().Set("WWW-Authenticate", `Basic realm="Penstock", charset="UTF-8"`)
		}
		http.Error(w, refusal.Message(), httpStatus(refusal.Code()))
	})
}

func httpStatus(code codes.Code) int {
	switch code {
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.NotFound:
		return http.StatusNotFound
	case codes.Aborted, codes.AlreadyExists, codes.FailedPrecondition:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusRequestEntityTooLarge
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func (n *Node) serveStatus(w http.ResponseWriter, r *http.Request) error {
	answer, err := (&statuses{Node: n}).Status(r.Context(), &pb.StatusRequest{Path: r.URL.Query().Get("path")})
	if err != nil {
		return err
	}
	body, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(answer)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // a client that has left needs no answer
	}
	return err
}
