package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"penstock/pkg/client"
)

// connect reads a file such as the admin.json that `core init` writes.
func connect() *client.Client {
	to, err := client.LoadContext(os.Getenv("PENSTOCK_CONTEXT"))
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Dial(to)
	if err != nil {
		log.Fatal(err)
	}
	return c
}

func ExampleClient_Push() {
	ctx, c := context.Background(), connect()
	defer c.Close()

	if err := c.Push(ctx, client.Point{Item: "pump1/mode", Value: "auto"}); err != nil {
		log.Print(err)
	}
	p, err := c.Read(ctx, "pump1/mode")
	fmt.Println(p.Item, p.Value, err)
	// Output: /System/Core/pump1/mode auto <nil>
}

func ExamplePusher() {
	c := connect()
	defer c.Close()

	pusher := c.NewPusher(context.Background(), client.StreamOptions{Under: "pump2"})
	for n := range 10_000 {
		if err := pusher.Add(client.Point{Item: "flow", Value: float64(n) / 10}); err != nil {
			log.Print(err)
			break
		}
	}
	err := pusher.Close() // nil once every point is accepted
	fmt.Println(pusher.Accepted(), err)
	// Output: 10000 <nil>
}

// A program that always makes the same requests under one session can be run again after
// a crash. The node stores only the requests that it did not have.
func ExampleWriter() {
	ctx, c := context.Background(), connect()
	defer c.Close()
	start := time.Date(2026, time.March, 1, 8, 0, 0, 0, time.UTC)
	run := func(scans int) error {
		stream := client.NewStream(ctx, c.Conn(), client.StreamOptions{Session: "march-backfill", RetryFor: time.Minute})
		w := client.NewWriter(stream)
		var err error
		for n := 0; n < scans && err == nil; n++ {
			w.AddFloat("pump3/flow", float64(n), client.Good, start.Add(time.Duration(n)*time.Second).UnixNano())
			err = w.Flush()
		}
		return errors.Join(err, stream.Close())
	}

	err := errors.Join(run(100), run(10)) // the second run stores nothing
	p, readErr := c.Read(ctx, "pump3/flow")
	fmt.Println(p.Value, errors.Join(err, readErr))
	// Output: 99 <nil>
}

func ExampleClient_Tail() {
	ctx, c := context.Background(), connect()
	defer c.Close()

	points, err := c.Tail(ctx, "/System/Core")
	if err == nil {
		err = c.Push(ctx, client.Point{Item: "pump4/starts", Value: uint16(7)})
	}
	if err != nil {
		log.Print(err)
		return
	}
	for p, err := range points {
		fmt.Printf("%s %T %v %v\n", p.Item, p.Value, p.Value, err)
		break
	}
	// Output: /System/Core/pump4/starts uint16 7 <nil>
}
