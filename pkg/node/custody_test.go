package node_test

import (
	"fmt"
	"testing"

	"penstock/integration/history"
	"penstock/integration/proxy"
	"penstock/integration/witness"
)

func TestABufferThatWritesToTheFullJournalThatItReadsKeepsDraining(t *testing.T) {
	const copyBack = `
local iter = ...
for saf_id, _, v, q, t, d, ns in iter() do
  syslib.setvalue("` + line + `/copies/noise", v, q, t, d, ns)
  iter:ack(saf_id)
end`
	for name, copier := range map[string]string{"on the same node": line + "/Copier", "on another node": plant + "/Copier"} {
		t.Run(name, func(t *testing.T) {
			s := newWatched(t)
			s.addBuffer(copier, copyBack, "enabled=false")
			s.ctl("set", plant, fmt.Sprintf(`data_store_sets=[{"name": "cloud", "stores": [%q]}, {"name": "copies", "stores": [%q]}]`, copier, buffer))
			s.ctl("create", "Folder", line+"/copies", "archive=copies")
			s.ctl("set", line, "journal.max_size=512KiB")
			s.fill()

			// The buffer gets a copy in place of each accepted point.
			s.ctl("enable", copier)
			s.awaitLedger(copier, delivered(int(s.Accepted(buffer))))
			s.verify(history.Allow{})
			await(s.site, "the refusal", nil, s.sendNoise)
			s.verify(history.Allow{})
		})
	}
}

// reroute restarts the connector behind a proxy.
func (s *site) reroute() *proxy.Proxy {
	s.t.Helper()
	link, err := proxy.Start(s.nodes[plant].Listen)
	s.check(err)
	s.t.Cleanup(link.Close)
	s.stop(line)
	s.nodes[line].Parent = link.Address()
	s.start(line)
	s.awaitState(line, "good")
	return link
}

func TestAStoreRemovedWhileASourceIsCutOffLosesNothing(t *testing.T) {
	s, going := newWatched(t), plant+"/Going"
	s.addWatched(going)
	s.address(buffer, going)
	link := s.reroute()
	s.send(witness.Readings(0, 100)...)
	s.verify(history.Allow{})

	// As far as the master knows, nothing is queued.
	link.Swallow()
	link.Reset()
	s.awaitState(line, "offline")
	s.send(witness.Readings(100, 200)...)
	s.ctl("rm", going)
	s.send(witness.Readings(200, 300)...)
	for _, path := range []string{master, plant} {
		s.stop(path)
		s.start(path)
	}
	s.awaitState(plant, "good")
	s.ctl("get", going)

	link.Open()
	link.Reset()
	await(s.site, "the store's absence", true, func() bool { _, failure := s.try("get", going); return failure != "" })
	s.target.Stores = []string{buffer}
	s.send(witness.Readings(300, 400)...)
	s.verify(history.Allow{})
	// The store's own ledger went with it, but is part of the connector's.
	s.awaitLedger(line, delivered(400+300))
	s.SoFar(going, history.Allow{})
	s.check(s.Check(going, history.Ledger{Accepted: 300, Delivered: 300}, history.Allow{}))
}
