// Package proxy stands between a child and its parent on loopback, to count
// their traffic or to lose it as a dead network does: without a word to either end.
package proxy

import (
	"net"
	"sync"
)

// Proxy is safe for concurrent use. A connection that has lost bytes stays silent for good.
type Proxy struct {
	listener net.Listener
	work     sync.WaitGroup

	mu         sync.Mutex
	links      map[*link]bool // nil once closed
	up, down   int64
	swallowing bool
	// From limit bytes up, unless that is 0, the child hears nothing.
	limit int64
}

type link struct {
	child, parent net.Conn
	// These say which directions are silent.
	lostUp, lostDown bool
	// cut says that Swallow found it working.
	cut bool
}

func (l *link) close() {
	l.child.Close()
	l.parent.Close()
}

// Start listens on a free port. The caller must Close the proxy.
func Start(parent string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, links: map[*link]bool{}}
	p.work.Go(func() {
		for {
			child, err := listener.Accept()
			if err != nil {
				return
			}
			p.work.Go(func() { p.relay(child, parent) })
		}
	})
	return p, nil
}

func (p *Proxy) relay(child net.Conn, address string) {
	parent, err := net.Dial("tcp", address)
	if err != nil {
		child.Close()
		return
	}
	l := &link{child: child, parent: parent}
	defer l.close()
	if !p.add(l) {
		return
	}
	var directions sync.WaitGroup
	directions.Go(func() { p.copy(l, parent, child) })
	p.copy(l, child, parent)
	directions.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (p *Proxy) add(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links != nil {
		p.links[l] = true
	}
	return p.links != nil
}

func (p *Proxy) copy(l *link, to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		passes, tellsEnd := p.pass(l, from == l.child, n)
		if passes && n > 0 {
			_, _ = to.Write(buffer[:n]) // the other direction's read fails too
		}
		if err != nil {
			if tellsEnd {
				to.Close()
			}
			return
		}
	}
}

// pass counts bytes, and says whether they get through, and whether the connection's end would.
func (p *Proxy) pass(l *link, up bool, bytes int) (passes, tellsEnd bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.lostUp = l.lostUp || p.swallowing
	l.lostDown = l.lostDown || l.lostUp || p.shut()
	if up {
		p.up += int64(bytes)
		return !l.lostUp, !l.lostUp
	}
	p.down += int64(bytes)
	return !l.lostDown, !l.lostUp
}

func (p *Proxy) shut() bool { return p.limit > 0 && p.up >= p.limit }

// Address is for the child's --parent.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Bytes counts both directions.
func (p *Proxy) Bytes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.up + p.down
}

// Swallow loses all traffic from now on, even the closing of a connection.
func (p *Proxy) Swallow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.swallowing = true
	for l := range p.links {
		l.lostUp, l.cut = true, true
	}
}

// Unnoticed counts the connections that Swallow cut, and that either end still holds open.
func (p *Proxy) Unnoticed() (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		if l.cut {
			count++
		}
	}
	return count
}

// ShutAfter lets the child hear nothing once it has sent so many more bytes. It
// then gets no credit, so a transfer stops part of the way however fast the machine is.
func (p *Proxy) ShutAfter(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit = p.up + bytes
}

// IsShut says whether the bytes of ShutAfter have passed.
func (p *Proxy) IsShut() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shut()
}

// Open undoes Swallow and ShutAfter for new connections.
func (p *Proxy) Open() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.swallowing, p.limit = false, 0
}

// Reset closes the present connections, which spares their ends the wait for a timeout.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// Close ends all connections, and waits.
func (p *Proxy) Close() {
	p.listener.Close()
	p.mu.Lock()
	for l := range p.links {
		l.close()
	}
	p.links = nil
	p.mu.Unlock()
	p.work.Wait()
}
