package cli

import (
	"errors"
	"io"

	"google.golang.org/grpc"
)

// drain gives take each answer of a call that began with err.
func drain[M any](stream interface{ Recv() (*M, error) }, err error, take func(*M) error) error {
	for err == nil {
		var answer *M
		if answer, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = take(answer)
		}
	}
	return err
}

// receiveAll gives the answers of a call that began with err, also those before a failure.
func receiveAll[M any](stream grpc.ServerStreamingClient[M], err error) (all []*M, _ error) {
	err = drain(stream, err, func(answer *M) error {
		all = append(all, answer)
		return nil
	})
	return all, err
}
