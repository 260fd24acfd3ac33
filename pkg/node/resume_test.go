package node_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// cable is a proxy from a child to its parent.
type cable struct {
	address string
	// While it is mute, what the child sends is lost.
	mute atomic.Bool

	mu    sync.Mutex
	isCut bool
	conns []net.Conn
}

// rewire puts a cable between a component and its parent.
func (s *site) rewire(child, parent string) *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	c, to := &cable{address: listener.Addr().String()}, s.nodes[parent].Listen
	var running sync.WaitGroup
	running.Go(func() {
		for {
			below, err := listener.Accept()
			if err != nil {
				return
			}
			if above, ok := c.connect(below, to); ok {
				running.Go(func() { pump(above, below, c.mute.Load) })
				running.Go(func() { pump(below, above, func() bool { return false }) })
			}
		}
	})
	s.t.Cleanup(func() {
		listener.Close()
		c.setCut(true)
		running.Wait()
	})
	s.nodes[child].Parent = c.address
	s.restart(child)
	return c
}

func (c *cable) connect(below net.Conn, to string) (above net.Conn, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isCut {
		if above, err := net.Dial("tcp", to); err == nil {
			c.conns = append(c.conns, below, above)
			return above, true
		}
	}
	below.Close()
	return nil, false
}

func pump(to, from net.Conn, lost func() bool) {
	defer to.Close()
	for data := make([]byte, 32<<10); ; {
		n, err := from.Read(data)
		if err == nil && !lost() {
			_, err = to.Write(data[:n])
		}
		if err != nil {
			return
		}
	}
}

func (c *cable) setCut(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.isCut, c.conns = cut, nil
	c.mute.Store(false)
}

// copyToLine prints each point, and writes it to an item of the connector.
const copyToLine = `
local iter = ...
for saf_id, _, v in iter() do
  print(v)
  syslib.setvalue("` + line + `/copy", v)
  iter:ack(saf_id)
end`

// newWaitingSite breaks the link once the connector has stored the script's second write, whose answer is lost.
func newWaitingSite(t *testing.T) (s *site, c *cable, copies string) {
	s, copies = newSite(t, copyToLine), master+"/Copies"
	s.addBuffer(copies, logEach)
	s.ctl("set", plant, "archive=cloud", `data_store_sets=[{"name": "cloud", "stores": ["`+buffer+`"]}, {"name": "copies", "stores": ["`+copies+`"]}]`)
	s.ctl("set", line, "archive=copies")
	c = s.rewire(line, plant)
	s.push(plant, 1, 1)
	s.awaitLedger(plant, delivered(1))

	c.mute.Store(true)
	s.push(plant, 2, 2)
	s.awaitValue(line+"/copy", 2, s.at(line))
	c.setCut(true)
	s.contains(s.awaitState(buffer, "bad").LastError, "setvalue is waiting")
	expect(s, "the ledger", s.status(plant).Ledger, ledger{Accepted: 2, Delivered: 1, Queued: 1})
	return s, c, copies
}

func TestALinkThatBreaksUnderAScriptsWriteRepeatsNothing(t *testing.T) {
	s, c, copies := newWaitingSite(t)
	s.push(plant, 3, 3)
	c.setCut(false)
	s.awaitLedger(plant, delivered(3))
	s.awaitLedger(line, delivered(3))
	s.awaitPrinted(buffer, "1", "2", "3")
	s.awaitPrinted(copies, "1", "2", "3")
	expect(s, "the count of errors", s.awaitState(buffer, "good").Errors, 0)
}

func TestAWaitingWriteCanBeInterrupted(t *testing.T) {
	t.Run("by an edit", func(t *testing.T) {
		s, _, _ := newWaitingSite(t)
		s.ctl("set", buffer, "script="+logEach)
		s.awaitLedger(plant, delivered(2))
		s.awaitState(buffer, "good")
	})
	t.Run("by a stop", func(t *testing.T) {
		s, c, _ := newWaitingSite(t)
		s.restart(plant)
		expect(s, "the ledger", s.status(plant).Ledger, ledger{Accepted: 2, Delivered: 1, Queued: 1})
		c.setCut(false)
		s.awaitLedger(plant, delivered(2))
	})
	t.Run("by the owner's removal", func(t *testing.T) {
		s, _, _ := newWaitingSite(t)
		s.ctl("rm", "--force", line)
		s.ctl("create", "Folder", line, "archive=none")
		s.awaitValue(line+"/copy", 2) // now an item of the local core
		s.awaitState(buffer, "good")
	})
}
