package node_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"penstock/pkg/node/founding"
)

type logged struct {
	ID          int
	Who, Action string
	Differences []struct{ Action, Path, Name string }
}

func (s *site) log(args ...string) (entries []logged) {
	s.t.Helper()
	output, failure, _ := s.run(append([]string{"log", "-o", "json", "-n", "0"}, args...)...)
	if json.Unmarshal([]byte(output), &entries) != nil {
		s.t.Fatal(failure)
	}
	return entries
}

// change gives the id of the edit that a command makes.
func (s *site) change(args ...string) string {
	s.t.Helper()
	s.ctl(args...)
	return fmt.Sprint(s.log("--action=edit,undo")[0].ID)
}

func TestTheLogSaysWhoChangedWhatAndHidesWhatAUserMayNotSee(t *testing.T) {
	s := newSite(t, logEach)
	ann, viewer := "--token="+s.addUser("ann", "--role=admin", "--under", line), "--token="+s.addUser("vic", "--role=viewer", "--under", line)
	secret := s.change("set", buffer, "sink.mqtt.broker=tcp://127.0.0.1:1", "sink.mqtt.username=u", "sink.mqtt.password=hunter2", "enabled=false")
	own := s.change(ann, s.at(line), "set", line, "description=mine")
	s.push(line, 1, 1)
	await(s, "the registration's author", line, func() string { return append(s.log("--action=items"), logged{})[0].Who })
	s.ctl("user", "revoke", "ann")
	s.ctl("replace", line)
	before := s.ctl("log")
	s.stop(master)
	s.start(master)
	expect(s, "the log after a restart", s.insist("log"), before)

	for _, want := range []string{"replaced Node " + line, "revoked User ann", "joined Node " + plant, "created Item " + line + "/flow", "changed Connector " + line + ": description"} {
		s.contains(before, want)
	}
	s.contains(s.ctl("log", own), "edit by ann at")
	s.contains(s.ctl("log", secret), `sink.mqtt.password: "<redacted>"`)
	expect(s, "a secret's showing", strings.Contains(s.ctl("log", "-o", "json")+s.ctl("log", secret, "-o", "json"), "hunter2"), false)
	expect(s, "the changes by ann", len(s.log("--user=ann", "--from=1h")), 1)
	expect(s, "the changes of long ago", len(s.log("--to=1d")), 0)

	seen := s.ctl(viewer, "log")
	s.contains(seen, "description")
	expect(s, "the viewer's seeing users or neighbours", strings.Contains(seen, "User") || strings.Contains(seen, buffer), false)
	s.refused("has no change", viewer, "log", secret)
	s.refused("limited to", viewer, "log", buffer)
	s.refused("is a viewer", viewer, "undo", own)
	s.refused("unknown action", "log", "--action=edits")
}

func TestUndoBringsBackARemovedStoreWithItsSet(t *testing.T) {
	s, spare := newSite(t, logEach), plant+"/Spare"
	s.addBuffer(spare, logEach)
	s.useStores(buffer, spare)
	before := s.ctl("export", "--no-revisions")
	removal := s.change("rm", spare)
	await(s, "the automatic removal's author", "the master", func() string { return append(s.log("--action=removal"), logged{})[0].Who })
	s.contains(s.ctl("undo", removal, "--dry-run"), "created Buffer "+spare)
	s.refused("does not exist", "get", spare)
	s.contains(s.ctl("undo", removal), "comes back empty")
	expect(s, "the model", s.ctl("export", "--no-revisions"), before)
	s.contains(s.ctl("log", "-n", "1"), "undo of "+removal)
	s.push(line, 1, 3)
	s.awaitLedger(spare, delivered(3))
}

func TestTwoCopiesOfAnExportDoNotOverwriteEachOther(t *testing.T) {
	s := newSite(t, logEach)
	s.ctl("set", line, "description=first")
	export := s.ctl("export", line)
	edited := func(description string) string { return strings.Replace(export, "first", description, 1) }
	mine, yours := s.file(export), s.file(edited("yours"))
	for _, description := range []string{"mine", "mine", "mine again"} {
		s.check(os.WriteFile(mine, []byte(edited(description)), 0o600))
		expect(s, "a note on one's own change", strings.Contains(s.ctl("apply", "-f", mine), "overwrites"), false)
	}
	s.refused(fmt.Sprintf("description changed in change %d by admin", s.log()[0].ID), "apply", "-f", yours)
	s.contains(s.ctl("apply", "-f", yours, "--overwrite"), "this overwrites "+line)

	plain := s.file(s.ctl("export", line, "--no-revisions"))
	s.ctl("--token="+s.addUser("ann", "--role=admin"), "set", line, "display_alias=L")
	s.refused("display_alias changed in change", "apply", "-f", yours)
	s.contains(s.ctl("apply", "-f", plain), "by ann")
}

func TestAttachmentsOutlastTheNodesThatTookThem(t *testing.T) {
	s := newSite(t, logEach)
	s.ctl("attach", "add", line, s.file("before the others joined"), "early")
	s.addMembers(second, third)
	s.stop(third)
	s.insist("attach", "add", line, s.file("while one was down"), "late")
	s.stop(master)
	s.start(third)
	s.leader(second)
	expect(s, "the content after a failover", s.insist(s.at(third), "attach", "get", line, "early"), "before the others joined")
	await(s, "the contents of the node that came back", 2, func() int {
		files, _ := os.ReadDir(s.nodes[third].Data + "/attachments")
		return len(slices.DeleteFunc(files, func(f os.DirEntry) bool { return strings.Contains(f.Name(), ".") }))
	})
	s.stop(second)
	s.stop(third)
	_, err := founding.Recover(s.nodes[third].Data)
	s.check(err)
	s.start(third)
	expect(s, "the content on that node alone", s.insist(s.at(third), "attach", "get", line, "late"), "while one was down")
	s.contains(s.ctl(s.at(third), "log", line), "created Attachment late")
}

func TestAScriptsWriteIsLoggedAsItsOwn(t *testing.T) {
	s := newSite(t, `syslib.setvalue("`+line+`.custom.string", "serviced")`+logEach)
	s.push(line, 1, 1)
	await(s, "the write's author", "a script on "+plant, func() string { return append(s.log("--action=script", line), logged{})[0].Who })
}
