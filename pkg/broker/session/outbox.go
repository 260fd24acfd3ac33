package session

import (
	"context"
	"errors"
	"time"

	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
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

// gate adds one, unless the receipt is nil or the last gate's.
func (o *outbox) gate(offset int, receipt *topiclog.Receipt) {
	if receipt != nil && (len(o.gates) == 0 || o.gates[len(o.gates)-1].receipt != receipt) {
		o.gates = append(o.gates, gate{offset, receipt})
	}
}

// take gives the bytes before the first gate that is shut, and that gate's channel. The rest moves to spare.
func (o *outbox) take(spare []byte) (ready []byte, shut <-chan struct{}, err error) {
	end := len(o.data)
	for len(o.gates) > 0 && shut == nil {
		select {
		case <-o.gates[0].receipt.Done():
			if err := o.gates[0].receipt.Wait(context.Background()); err != nil {
				return spare[:0], nil, err
			}
			o.gates = o.gates[1:]
		default:
			end, shut = o.gates[0].offset, o.gates[0].receipt.Done()
		}
	}
	if end == 0 {
		return spare[:0], shut, nil
	}
	for i := range o.gates {
		o.gates[i].offset -= end
	}
	ready, o.data = o.data[:end], append(spare[:0], o.data[end:]...)
	return ready, shut, nil
}

// write delivers until the connection ends, and then says why.
func (c *conn) write() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	r := &round{}
	for c.ctx.Err() == nil {
		wrote, shut, err := c.turn(r)
		if errors.Is(err, errLost) { // the reader may yet find the client's last packets
			select {
			case <-c.ctx.Done():
			case <-time.After(farewellTime):
			}
		}
		if err != nil {
			c.end(err)
			return
		} else if wrote || r.more {
			continue
		}
		if timer.Stop(); r.wait > 0 {
			timer.Reset(r.wait)
		}
		select {
		case <-c.ctx.Done():
		case <-c.session.watch.Woken():
		case <-shut:
		case <-timer.C:
		}
	}
}

// turn runs a round unless r is nil, and writes what is ready. A quiet connection keeps no buffer.
func (c *conn) turn(r *round) (wrote bool, shut <-chan struct{}, err error) {
	s, v := c.session, c.server
	buffer := v.buffers.Get().(*[]byte)
	v.Topics.Steady(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(c.out.data) == 0 {
			c.out.data, *buffer = (*buffer)[:0], nil
		}
		if now := v.Topics.Now(); r != nil && c.review(now) {
			*r = round{session: s, c: c, log: v.Topics, now: now, route: route{subs: r.route.subs}}
			err = r.run()
			r.packet = packet.Publish{}
		}
		if err == nil {
			*buffer, shut, err = c.out.take(*buffer)
		}
		if len(c.out.data) == 0 {
			if len(*buffer) == 0 && cap(c.out.data) > cap(*buffer) {
				*buffer = c.out.data
			}
			c.out.data = nil
		}
	})
	if wrote = len(*buffer) > 0 && err == nil; wrote {
		if _, err = c.Write(*buffer); err != nil {
			err = errors.Join(errLost, err)
		}
	}
	if cap(*buffer) <= 4*roundSize {
		v.buffers.Put(buffer)
	}
	return wrote, shut, err
}

// farewell writes the answers that the client has earned, so that it need not repeat itself, and then why it is cut off.
func (c *conn) farewell() {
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
