package service

import (
	_ "embed" // for the server's script
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"penstock/integration/python"
)

//go:embed opcua_server.py
var opcUaServer string

// OpcUa is a server made with Python's asyncua. Its script lists its nodes and flags.
type OpcUa struct {
	Endpoint string

	dir, orders string
	process     *process
}

// Change is a new value for the node with that string id, which is added if it is new.
type Change struct {
	Node   string
	Value  any // a number, a string, or nil for a matrix of 0 by 0
	Status uint32
}

// StartOpcUa starts a server on loopback until the test ends.
func StartOpcUa(tb testing.TB, flags ...string) *OpcUa {
	tb.Helper()
	dir, port, orders := tb.TempDir(), FreePort(tb), FreePort(tb)
	argv := []string{
		python.Interpreter(tb), "-E", "-s", "-X", "utf8", writeFile(tb, dir, "server.py", opcUaServer), fmt.Sprint("--port=", port), fmt.Sprint("--orders=", orders),
	}
	s := &OpcUa{
		Endpoint: "opc.tcp://" + loopback(port) + "/plant", dir: dir, orders: loopback(orders), process: newProcess(tb, "asyncua", dir, append(argv, flags...)...),
	}
	s.Start(tb)
	return s
}

// Start starts the server again, with its first values and the same certificate.
func (s *OpcUa) Start(tb testing.TB) {
	tb.Helper()
	s.process.start(tb, func() error { return listening(s.orders) })
}

// Kill ends the server without a goodbye.
func (s *OpcUa) Kill(tb testing.TB) {
	tb.Helper()
	s.process.stop(tb, syscall.SIGKILL)
}

// Change returns once the server has made all the changes, in order and with no publish between them.
func (s *OpcUa) Change(tb testing.TB, changes ...Change) {
	tb.Helper()
	conn, err := net.Dial("tcp", s.orders)
	must(tb, err)
	defer conn.Close()
	must(tb, json.NewEncoder(conn).Encode(changes))
	_, err = io.ReadFull(conn, make([]byte, 1))
	must(tb, err)
}

// Certificate gives a secure server's own, as DER.
func (s *OpcUa) Certificate(tb testing.TB) []byte {
	tb.Helper()
	der, err := os.ReadFile(filepath.Join(s.dir, "server.der"))
	must(tb, err)
	return der
}

// Trust makes a secure server admit one client certificate, given as DER.
func (s *OpcUa) Trust(tb testing.TB, der string) {
	tb.Helper()
	writeFile(tb, s.dir, "trusted.der", der)
}
