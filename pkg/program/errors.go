package program

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// Describe is an error's text without gRPC's wrapping.
func Describe(err error) string {
	if errors.Is(err, context.Canceled) {
		return strings.Replace(err.Error(), context.Canceled.Error(), "interrupted", 1)
	}
	if inner, ok := errors.AsType[statusError](err); ok {
		return strings.Replace(err.Error(), inner.Error(), cause(inner.GRPCStatus()), 1)
	}
	return err.Error()
}

func cause(s *status.Status) string {
	message := s.Message()
	// gRPC gives a failure of the connection only as text.
	if quoted, ok := strings.CutPrefix(message, "connection error: desc = "); ok {
		if text, err := strconv.Unquote(quoted); err == nil {
			message = text
		}
		for _, prefix := range []string{"transport: ", "Error while dialing: ", "dial tcp "} {
			message = strings.TrimPrefix(message, prefix)
		}
		return "cannot reach the node: " + message
	}
	if text, ok := strings.CutPrefix(message, "error reading from server: "); ok {
		return "lost the connection to the node: " + text
	}
	switch {
	case s.Code() == codes.Canceled && message == context.Canceled.Error():
		return "interrupted"
	case s.Code() == codes.DeadlineExceeded:
		return "no answer within --timeout: " + message
	case message == "":
		return s.Code().String()
	}
	return message
}
