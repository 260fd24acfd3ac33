package driver

import (
	"slices"
	"sync"
	"time"
)

// pool holds the connections that no Send is using, the one used last at the end.
type pool struct {
	mu       sync.Mutex
	resting  []*resting
	expiring sync.WaitGroup
}

type resting struct {
	conn   Conn
	expiry *time.Timer // nil if it has none
}

// put closes the connection unless it is taken within maxIdle, or that is 0.
func (p *pool) put(conn Conn, maxIdle time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &resting{conn: conn}
	if p.resting = append(p.resting, r); maxIdle > 0 {
		r.expiry = time.AfterFunc(maxIdle, func() { p.expire(r) })
	}
}

func (p *pool) expire(r *resting) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.resting, r); i >= 0 {
		p.resting = slices.Delete(p.resting, i, i+1)
		p.expiring.Go(r.conn.Close)
	}
}

// take gives nil if the pool is empty.
func (p *pool) take() Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.resting) - 1
	if last < 0 {
		return nil
	}
	r := p.resting[last]
	if p.resting = slices.Delete(p.resting, last, last+1); r.expiry != nil {
		r.expiry.Stop()
	}
	return r.conn
}

func (p *pool) close() {
	for conn := p.take(); conn != nil; conn = p.take() {
		conn.Close()
	}
	p.expiring.Wait()
}
