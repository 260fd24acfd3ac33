//go:build !cgo

package kafka

import (
	"context"

	"penstock/pkg/sink"
	sinkkafka "penstock/pkg/sink/kafka"
)

func read(context.Context, *taker, sink.Cluster, func(error)) error { return sinkkafka.ErrUnavailable }
