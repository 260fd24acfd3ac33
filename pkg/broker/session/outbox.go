package session

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/wake"
)

// outbox is the bytes that wait to be written to a client, in order.
type outbox struct {
	data  []byte
	gates []gate
}

// gate holds back the bytes from an offset on, until what they promise is durable.
type gate struct {
	offset  int
	receipt *topiclog.Receipt
}

// gate adds one, unless the receipt is nil or the last gate's. It needs the session's lock.
func (c *conn) gate(offset int, receipt *topiclog.Receipt) {
	if o := &c.out; receipt != nil && (len(o.gates) == 0 || o.gates[len(o.gates)-1].receipt != receipt) {
		o.gates = append(o.gates, gate{offset, receipt})
		receipt.Then(c.wake)
	}
}

// take gives the bytes before the first gate that is shut, and that gate's channel.
func (o *outbox) take() (ready []byte, shut <-chan struct{}, err error) {
	end, open := len(o.data), 0
	for open < len(o.gates) && shut == nil {
		select {
		case <-o.gates[open].receipt.Done():
			if err := o.gates[open].receipt.Wait(context.Background()); err != nil {
				return nil, nil, err
			}
			open++
		default:
			end, shut = o.gates[open].offset, o.gates[open].receipt.Done()
		}
	}
	o.gates = slices.Delete(o.gates, 0, open)
	for i := range o.gates {
		o.gates[i].offset -= end
	}
	if ready, o.data = o.data[:end], o.data[end:]; len(o.data) == 0 {
		o.data = nil // a quiet connection keeps no buffer
	}
	return ready, shut, nil
}

// writer is the state of a connection's writing.
type writer struct {
	// calls counts the wakes since a goroutine was started for the first of them. It stays above 0 once the connection has ended.
	calls atomic.Int64

	mu    sync.Mutex // held by whoever writes
	round round
	timer *time.Timer // nil until a limit holds a round
}

// wake has the connection look for something to write. It never blocks.
func (c *conn) wake() {
	if c.writer.calls.Add(1) == 1 {
		go c.write()
	}
}

// write delivers until it must wait, or ends the connection.
func (c *conn) write() {
	w := &c.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	for c.ctx.Err() == nil {
		calls := w.calls.Load()
		more, _, err := c.turn(&w.round)
		if errors.Is(err, errLost) { // the reader may yet find the client's last packets
			wake.After(c.ctx, farewellTime)
		}
		switch wait := w.round.wait; {
		case err != nil:
			c.end(err)
			return
		case more:
			continue
		case wait > 0 && w.timer == nil:
			w.timer = time.AfterFunc(wait, c.wake)
		case wait > 0:
			w.timer.Reset(wait)
		}
		if w.calls.CompareAndSwap(calls, 0) {
			return
		}
	}
}

// turn runs a round unless r is nil, writes what is ready, and reports whether another could go on at once.
func (c *conn) turn(r *round) (more bool, shut <-chan struct{}, err error) {
	s, v := c.session, c.server
	var ready []byte
	var lent *[]byte
	v.Topics.Steady(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r != nil {
			*r = round{session: s, c: c, log: v.Topics, now: v.Topics.Now(), route: route{subs: r.route.subs}}
		}
		if r != nil && c.review(r.now) && s.receives() && len(c.out.data) < roundSize {
			lent = v.buffers.Get().(*[]byte)
			c.out.data = append((*lent)[:0], c.out.data...)
			err = r.run()
			*lent, more, r.packet = c.out.data, r.more, packet.Publish{}
		}
		s.stirIfBusy()
		full := len(c.out.data) >= roundSize
		if err == nil {
			ready, shut, err = c.out.take()
		}
		if more = more || full && len(ready) > 0; lent != nil {
			c.out.data = slices.Clone(c.out.data)
		}
	})
	if len(ready) > 0 {
		if _, err = c.Write(ready); err != nil {
			err = errors.Join(errLost, err)
		}
	}
	if lent != nil && cap(*lent) <= 4*roundSize {
		v.buffers.Put(lent)
	}
	return more, shut, err
}

// farewell writes the answers that the client has earned, so that it need not repeat itself, and then why it is cut off.
func (c *conn) farewell() {
	c.writer.mu.Lock()
	defer c.writer.mu.Unlock()
	if c.writer.timer != nil {
		c.writer.timer.Stop()
	}
	cause := context.Cause(c.ctx)
	if errors.Is(cause, errLost) {
		return
	}
	patience := time.After(farewellTime)
	for {
		_, shut, err := c.turn(nil)
		if errors.Is(err, errLost) {
			return
		} else if shut == nil {
			break
		}
		select {
		case <-shut:
		case <-patience:
			return
		}
	}
	if fault := faultOf(cause); fault != nil && c.version == packet.V5 {
		_, _ = c.Write(fault.AppendDisconnect(nil, c.version, c.maxPacket)) // it may be gone
	}
}
