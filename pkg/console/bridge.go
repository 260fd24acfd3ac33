package console

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"penstock/pkg/identity/access"
)

const (
	// publicAPI is the only protobuf package that the bridge reaches.
	publicAPI protoreflect.FullName = "penstock.v1"
	// maxRequest has room for the largest properties, escaped twice.
	maxRequest  = 4 << 20
	requestTime = time.Minute
)

// line is one line of an answer: any number have a message, and the last has the code, which is OK unless the call failed.
// So a page can tell a whole stream from one that was cut.
type line struct {
	Message any    `json:"message,omitempty"`
	Code    string `json:"code,omitempty"`
	Error   string `json:"error,omitempty"`
}

// call is one request from a page.
type call struct {
	*http.Request
	w http.ResponseWriter
}

// answering serves calls. They must be JSON, which no form on another site can send.
func answering(serve func(call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
			http.Error(w, "the request must be application/json", http.StatusUnsupportedMediaType)
			return
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		outcome := status.Convert(serve(call{r, w}))
		_ = json.NewEncoder(w).Encode(line{Code: outcome.Code().String(), Error: outcome.Message()}) // a page that has left needs no answer
	})
}

func (c call) body(limit int64) ([]byte, error) {
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(requestTime)) // the server lifts it at the body's end
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, limit))
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "cannot read the request, which may take %d bytes: %v", limit, err)
	}
	return body, nil
}

func (c call) send(message any) error {
	if err := json.NewEncoder(c.w).Encode(line{Message: message}); err != nil {
		return err
	}
	return http.NewResponseController(c.w).Flush()
}

// as gives the context for a user's calls. Without the header, the node would take them for its own.
func as(ctx context.Context, token string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, access.Header, "Bearer "+token)
}

// bridge passes one request to any method of the public API, and its answers back.
func (c *console) bridge(r call) error {
	session, err := c.sessions.of(r.Request)
	if err != nil {
		return err
	}
	name := publicAPI.Append(protoreflect.Name(r.PathValue("service"))).Append(protoreflect.Name(r.PathValue("method")))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	method, ok := found.(protoreflect.MethodDescriptor)
	if !ok || method.ParentFile().Package() != publicAPI {
		return status.Errorf(codes.Unimplemented, "there is no method %.100q", name)
	}
	body, err := r.body(maxRequest)
	if err != nil {
		return err
	}
	request := dynamicpb.NewMessage(method.Input())
	if err := protojson.Unmarshal(body, request); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}

	ctx, cancel := context.WithCancel(as(r.Context(), session.token))
	defer cancel()
	defer context.AfterFunc(session.lasting, cancel)()
	stream, err := c.node.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+string(method.Parent().FullName())+"/"+string(method.Name()))
	if err != nil {
		return err
	}
	_, _ = stream.SendMsg(request), stream.CloseSend() // receiving gives the cause
	for {
		answer := dynamicpb.NewMessage(method.Output())
		if err := stream.RecvMsg(answer); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(answer)
		if err == nil {
			err = r.send(json.RawMessage(text))
		}
		if err != nil {
			return err
		}
	}
}
