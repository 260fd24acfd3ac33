//go:build cgo

package service

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
)

// EndTxn is the API key of the request that commits or aborts a transaction.
const EndTxn = 26

// Fate is what a relay does with a request.
type Fate int

// The fates. After either loss, the connection carries nothing more.
const (
	Pass Fate = iota
	LoseRequest
	LoseAnswer
)

// StartRelay serves RelayAddress until the test ends, asking judge about each
// request by its API key. Only one test at a time can have the relay.
func (k *Kafka) StartRelay(judge func(apiKey int) Fate) {
	k.tb.Helper()
	listener, err := net.Listen("tcp", k.RelayAddress)
	must(k.tb, err)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	k.tb.Cleanup(func() {
		stop()
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { relay(ctx, client, k.RelayedAddress, judge) })
		}
	})
}

// relay passes on one request at a time. Each must have an answer.
func relay(ctx context.Context, client net.Conn, address string, judge func(int) Fate) {
	defer client.Close()
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	defer context.AfterFunc(ctx, func() { client.Close(); broker.Close() })()
	for request := readFrame(client); len(request) >= 6; request = readFrame(client) {
		fate := judge(int(binary.BigEndian.Uint16(request[4:])))
		if fate == LoseRequest {
			return
		}
		_, _ = broker.Write(request) // the read that follows fails too
		answer := readFrame(broker)
		if answer == nil || fate == LoseAnswer {
			return
		}
		_, _ = client.Write(answer)
	}
}

// readFrame returns a message with its length in front, or nil at an error.
func readFrame(r io.Reader) []byte {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil
	}
	body := make([]byte, binary.BigEndian.Uint32(head[:]))
	if _, err := io.ReadFull(r, body); err != nil {
		return nil
	}
	return slices.Concat(head[:], body)
}
