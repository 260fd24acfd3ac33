package client_test

import (
	"context"
	"errors"
	"log"
	"time"

	"penstock/pkg/client"
)

func ExampleWriter() {
	to, err := client.LoadContext("admin.json")
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Dial(to)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	stream := client.NewStream(context.Background(), c.Conn(), client.StreamOptions{RetryFor: time.Minute})
	w := client.NewWriter(stream)
	w.AddFloat("pump1/flow", 12.5, client.Good, time.Now().UnixNano())
	err = w.Add(client.Point{Item: "pump1/mode", Value: "auto"})
	if err := errors.Join(err, w.Flush(), stream.Close()); err != nil {
		log.Print(err)
	}
}
