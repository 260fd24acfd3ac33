package main

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// startDelay gives an address that leads to another, with a round trip added. It stops when the job ends.
func (j *job) startDelay(address string, roundTrip time.Duration) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	j.atEnd(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", address)
			if err != nil {
				near.Close()
				continue
			}
			// These end with the processes at either end.
			go delay(far, near, roundTrip/2)
			go delay(near, far, roundTrip/2)
		}
	}()
	return listener.Addr().String(), nil
}

// delay passes on each piece a fixed time after it came. It reads on meanwhile, so it does not limit the rate.
func delay(to, from net.Conn, by time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1<<16) // far more than can be read in that time
	var writing sync.WaitGroup
	writing.Go(func() {
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the other direction's read fails too
		}
	})
	for buffer := make([]byte, 256<<10); ; {
		n, err := from.Read(buffer)
		if pieces <- (piece{bytes.Clone(buffer[:n]), time.Now().Add(by)}); err != nil {
			break
		}
	}
	close(pieces)
	writing.Wait()
	to.Close()
}
