package node_test

import "testing"

func TestADisabledArchiveIsReadAndTakesNothing(t *testing.T) {
	s := archivingSite(t, production, siteStore)
	s.push(line, 1, 3)
	s.awaitLedger(siteStore, delivered(3))
	s.ctl("set", siteStore, "enabled=false")
	s.push(line, 4, 5)
	s.awaitHistory(line+"/flow", 1, 5, s.at(plant)) // from the one that is enabled, though it is further
	s.stop(plant)
	s.start(plant)
	s.awaitHistory(line+"/flow", 1, 3, "--archive", siteStore)
	s.awaitState(siteStore, "disabled")
	s.ctl("set", siteStore, "enabled=true")
	s.ctl("set", production, "enabled=false")
	s.awaitHistory(line+"/flow", 1, 5, "--archive", siteStore)
	s.awaitHistory(line+"/flow", 1, 5, "--archive", production)
}
