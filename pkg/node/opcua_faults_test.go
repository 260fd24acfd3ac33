package node_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/client"
	"penstock/pkg/input/opcua/opcuatest"
)

func (s *site) addScriptedOpcUa(server *opcuatest.Server, properties ...string) {
	s.t.Helper()
	stop, err := server.Start()
	s.check(err)
	s.t.Cleanup(stop)
	s.ctl(append([]string{"create", "OpcUaInput", plc, "endpoint=" + server.Endpoint, "security_policy=None", `subtrees=[{"node": "` + opcuatest.Root + `"}]`}, properties...)...)
	s.awaitConnected(plc)
}

func (s *site) awaitConnected(path string) {
	s.t.Helper()
	await(s, "being connected", true, func() bool { return strings.Contains(s.ctl("status", path, "-o", "json"), `"connected": true`) })
}

func notify(server *opcuatest.Server, sequence uint32, variable string, value ua.DataValue) {
	handle, _ := server.Handle(variable)
	value.UpdateMask()
	change := &ua.DataChangeNotification{MonitoredItems: []*ua.MonitoredItemNotification{{ClientHandle: handle, Value: &value}}}
	server.Messages <- &ua.NotificationMessage{SequenceNumber: sequence, NotificationData: []*ua.ExtensionObject{ua.NewExtensionObject(change)}}
}

func TestOpcUaKeepsToStatedLimitsAndTellsOfLosses(t *testing.T) {
	s := newSite(t, logQualities)
	var mu sync.Mutex
	sizes, subscriptions := map[uint32]int{}, 0
	server := &opcuatest.Server{PerSubscription: 200, Intercept: func(req ua.Request) ua.StatusCode {
		mu.Lock()
		defer mu.Unlock()
		switch req := req.(type) {
		case *ua.CreateSubscriptionRequest:
			if subscriptions++; subscriptions > 2 {
				return ua.StatusBadTooManySubscriptions
			}
		case *ua.CreateMonitoredItemsRequest:
			sizes[req.SubscriptionID] += len(req.ItemsToCreate)
		}
		return ua.StatusOK
	}}
	for i := range 403 {
		server.Variables = append(server.Variables, fmt.Sprintf("v%03d", i))
	}
	s.addScriptedOpcUa(server)
	s.awaitInStatus(plc, "cannot be subscribed to (3): ns=1;s=v400 (BadTooManySubscriptions)")
	mu.Lock()
	expect(s, "the subscriptions' sizes", fmt.Sprint(sizes), "map[1:200 2:200]")
	mu.Unlock()

	then := time.Date(2026, 3, 1, 8, 0, 0, 100, time.UTC)
	notify(server, 1, "v000", ua.DataValue{Value: ua.MustVariant("gr\xf6\xdfer"), SourceTimestamp: then, SourcePicoseconds: 9900})
	notify(server, 2, "v399", ua.DataValue{Value: ua.MustVariant(1.5), ServerTimestamp: then, Status: 0x480})
	s.awaitInStatus(plc, "warning: gap: ", "queue overflowed, first for ns=1;s=v399")
	latin, flagged := s.opcUaPoint(plc+"/v000"), s.opcUaPoint(plc+"/v399")
	expect(s, "a string in Latin-1", fmt.Sprintf("%s %s %s", latin.Type, latin.Value, latin.Time), `bytes "Z3L232Vy" 2026-03-01T08:00:00.000000199Z`)
	expect(s, "the value after an overflow", fmt.Sprintf("%x %s", flagged.Quality, flagged.Time), "480 2026-03-01T08:00:00.000000100Z")
	notify(server, 4, "v000", ua.DataValue{})
	s.awaitInStatus(plc, "the server dropped messages")
}

func TestOpcUaAcknowledgesOnlyWhatIsSyncedAndNoticesAHungServer(t *testing.T) {
	s := newSite(t, `local iter = ...
		for saf_id, _, v, q in iter() do
			if type(v) ~= "string" then print(tostring(v) .. " " .. q) end
			iter:ack(saf_id)
		end`, "enabled=false")
	s.ctl("set", line, "journal.max_size=256KiB")
	noise, random := make([]byte, 16<<10), rand.NewChaCha8([32]byte{})
	for c, err := s.client(line), error(nil); err == nil; err = c.Push(t.Context(), client.Point{Item: "noise", Value: noise}) {
		_, _ = random.Read(noise)
	}
	var acks atomic.Int64
	var hanging sync.RWMutex
	server := &opcuatest.Server{Variables: []string{"v"}, Intercept: func(req ua.Request) ua.StatusCode {
		hanging.RLock()
		defer hanging.RUnlock()
		if publish, ok := req.(*ua.PublishRequest); ok {
			acks.Add(int64(len(publish.SubscriptionAcknowledgements)))
		}
		return ua.StatusOK
	}}
	s.addScriptedOpcUa(server, "timeout=3s")
	for n := range uint32(3) {
		notify(server, n+1, "v", ua.DataValue{Value: ua.MustVariant(n)})
		s.awaitInStatus(plc, "bad", "the journal is full")
	}
	expect(s, "the acknowledgements", acks.Load(), 0)
	s.ctl("enable", buffer)
	await(s, "the acknowledgements", 3, acks.Load)

	hanging.Lock()
	resume := sync.OnceFunc(hanging.Unlock)
	defer resume()
	s.awaitInStatus(plc, "bad", "did not answer in time", "open gap")
	s.awaitPrinted(buffer, "0 0", "1 0", "2 0", fmt.Sprint("nil ", noCommunication))
	resume()
	s.awaitConnected(plc)
}

// rawBody is encoded as it stands.
type rawBody string

func (r rawBody) Encode() ([]byte, error) { return []byte(r), nil }

func TestOpcUaOutlivesAMalformedAnswer(t *testing.T) {
	s := newSite(t, logQualities)
	server := &opcuatest.Server{Variables: []string{"v"}}
	s.addScriptedOpcUa(server)
	change := ua.NewExtensionObject(&ua.DataChangeNotification{})
	change.Value = rawBody("\x01\x00\x00\x00" + "\x00\x00\x00\x00" + "\x01\x86\xfe\xff\xff\xff") // one array, of -2 elements
	server.Messages <- &ua.NotificationMessage{SequenceNumber: 1, NotificationData: []*ua.ExtensionObject{change}}
	s.awaitInStatus(plc, "an answer cannot be decoded: an array's length does not fit", "gap")
	s.awaitConnected(plc)
	notify(server, 1, "v", ua.DataValue{Value: ua.MustVariant(1.5)})
	s.awaitValue(plc+"/v", 1.5)
}

func TestOpcUaMissesNothingWhileItHasNoNodes(t *testing.T) {
	s := newSite(t, logQualities)
	s.addScriptedOpcUa(&opcuatest.Server{Variables: []string{"v"}}, "subtrees=[]")
	s.awaitInStatus(plc, "it has no nodes")
	s.ctl("set", plc, `subtrees=[{"node": "`+opcuatest.Root+`"}]`)
	await(s, "the warnings", "[]", func() string { return fmt.Sprint(s.awaitState(plc, "good").Warnings) })
	s.awaitConnected(plc)
	expect(s, "a gap being told", strings.Contains(s.ctl("status", plc), "gap"), false)
}
