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

func TestUndoBringsBackAnArchivesHistory(t *testing.T) {
	onMaster := master + "/Spare"
	s := archivingSite(t, production)
	s.ctl("create", "Archive", onMaster)
	s.useStores(production, siteStore, onMaster)
	for round, path := range []string{siteStore, onMaster, siteStore} {
		s.push(line, round+1, round+1)
		s.awaitHistory(line+"/flow", 1, round+1, "--archive", siteStore)
		s.awaitHistory(line+"/flow", 1, round+1, "--archive", onMaster)
		s.contains(s.ctl("undo", s.change("rm", path, "--force")), "comes back with the history")
		s.awaitHistory(line+"/flow", 1, round+1, "--archive", path)
	}

	// Only one archive can have the folder.
	s.useStores(production)
	removal := s.change("rm", siteStore, "--force")
	s.ctl("undo", removal)
	s.ctl("mv", siteStore, plant+"/Moved")
	s.contains(s.ctl("undo", removal), "comes back empty, since "+plant+"/Moved has its history")
	s.awaitHistory(line+"/flow", 1, 3, "--archive", plant+"/Moved")
}
