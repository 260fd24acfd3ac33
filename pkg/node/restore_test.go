package node_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/witness"
	"penstock/pkg/model"
	"penstock/pkg/node/founding"
)

// awaitItem gives an item's id, once the master has it.
func (s *site) awaitItem(path string) uint64 {
	s.t.Helper()
	s.insist("get", path)
	return s.idOf(path)
}

// Each way saves the master's state, and gives the means to go back to it once the master has stopped.
func waysBack() map[string]func(*site) func() {
	backUp := func(s *site) string {
		file := filepath.Join(s.dir, "backup")
		s.ctl(s.at(line), "backup", file)
		return file
	}
	return map[string]func(*site) func(){
		"restored": func(s *site) func() {
			file := backUp(s)
			return func() { s.ctl("restore", file, "--data", s.nodes[master].Data) }
		},
		"restored with a slow clock": func(s *site) func() {
			file := backUp(s)
			return func() {
				_, err := founding.Restore(file, s.nodes[master].Data, "", time.Now().Add(-oneDay))
				s.check(err)
			}
		},
		"recovered": func(s *site) func() {
			s.stop(master)
			old := filepath.Join(s.dir, "old")
			s.check(os.CopyFS(old, os.DirFS(s.nodes[master].Data)))
			s.start(master)
			return func() {
				s.check(os.Rename(old, s.nodes[master].Data))
				_, err := founding.Recover(s.nodes[master].Data)
				s.check(err)
			}
		},
	}
}

func TestARunningSystemGoesBackToAnEarlierMasterAndLosesNothing(t *testing.T) {
	for name, save := range waysBack() {
		t.Run(name, func(t *testing.T) {
			s, late, newcomer := newWatched(t), plant+"/Late", plant+"/Newcomer"
			s.ctl("create", "Connector", neighbour, "archive=cloud")
			s.join(neighbour)
			s.ctl("attach", "add", line, s.file("sheet"), "sheet")
			ann := "--token=" + s.addUser("ann", "--role=viewer")
			load := s.StartLoad(s.client(line), s.target, 5)
			goBack := save(s.site)

			// All this is lost with the master.
			s.insist("user", "revoke", "ann")
			s.stop(neighbour)
			s.join(neighbour)
			s.ctl("create", "Connector", newcomer, "archive=cloud")
			s.join(newcomer)
			s.addWatched(late)
			lateFile := s.ctl("export", late)
			s.ctl("disable", late)
			s.ctl("set", plant, `data_store_sets=[{"name": "cloud", "stores": ["`+buffer+`"]}, {"name": "late", "stores": ["`+late+`"]}]`)
			s.ctl("create", "Folder", line+"/late", "archive=late")
			s.check(s.offer(witness.Target{Source: line, Stores: []string{late}}, named("late/flow", witness.Readings(0, 40))...))
			s.send(named("level", witness.Readings(0, 20))...)
			ids := map[string]uint64{}
			for _, path := range []string{line + "/level", line + "/late/flow", late, newcomer} {
				ids[path] = s.awaitItem(path)
			}
			s.stop(master)
			s.check(os.RemoveAll(s.nodes[master].Data))
			s.send(named("alone", witness.Readings(0, 20))...)

			goBack()
			s.start(master)
			s.send(named("pressure", witness.Readings(0, 20))...)
			s.awaitItem(line + "/pressure")
			for _, path := range []string{line + "/level", line + "/late/flow"} {
				expect(s.site, "the id of "+path, s.awaitItem(path), ids[path])
			}
			expect(s.site, "the id of the item that came in between", s.awaitItem(line+"/alone"), ids[line+"/level"]+model.IDStep)
			s.send(named("level", witness.Readings(20, 40))...)
			expect(s.site, "the attachment", s.ctl("attach", "get", line, "sheet"), "sheet")
			s.contains(s.ctl("log", "--action=cluster,user"), "created User ann")
			s.insist(ann, s.at(line), "read", line+"/level")

			s.awaitWarning(line, fmt.Sprintf("points wait (40) for %s, which was created after", late))
			s.awaitWarning(line, fmt.Sprint("--id ", ids[late]))
			s.refused("is not an id that the master lost", "create", "Buffer", late, fmt.Sprint("--id=", ids[line+"/level"]))
			s.ctl("create", "Buffer", late, "enabled=false", fmt.Sprint("--id=", ids[late]))
			s.ctl("apply", "--overwrite", "-f", s.file(lateFile))

			for path, advice := range map[string]string{neighbour: "joined as " + neighbour, newcomer: fmt.Sprint("--id ", ids[newcomer])} {
				await(s.site, "the advice to "+path, advice, func() string {
					if cause := s.status(path, s.at(path), "--token="+s.context.Token).LastError; !strings.Contains(cause, advice) {
						return cause
					}
					return advice
				})
				s.check(s.offer(witness.Target{Source: path, Stores: []string{buffer}}, witness.Readings(0, 30)...))
				if s.stop(path); path == newcomer {
					s.ctl("create", "Connector", path, "archive=cloud", fmt.Sprint("--id=", ids[path]))
				}
				s.nodes[path].Join = s.ctl("token", path)
				s.start(path)
			}
			load.Stop()
			s.Verify(buffer, history.Allow{})
			s.Verify(late, history.Allow{})
		})
	}
}

func TestSitesFollowARestoredMasterWhoseVersionsAreBehind(t *testing.T) {
	s := newClockedSite(t)
	file := filepath.Join(s.dir, "backup")
	s.ctl("backup", file)
	s.ahead.Store(int64(30 * oneDay))
	s.ctl("token", line) // which takes its version from the master's clock
	s.ctl("disable", line)
	s.stop(master)
	s.ahead.Store(0)

	s.nodes[master].Data = filepath.Join(s.dir, "restored")
	s.ctl("restore", file, "--data", s.nodes[master].Data)
	s.start(master)
	await(s.site, "the failure of a push", "", func() string {
		_, failure := s.try(s.at(line), "push", "--under", line, s.file(`{"item": "flow", "value": 1}`))
		return failure
	})
	s.ctl("set", buffer, "description=followed")
	s.stop(master)
	s.restart(plant)
	s.contains(s.ctl(s.at(plant), "get", buffer), "followed")
}

func TestABackupIsPrivateAndABadOneIsRefused(t *testing.T) {
	s := newSite(t, logEach)
	file, data := filepath.Join(s.dir, "backup"), filepath.Join(s.dir, "restored")
	s.refused("needs an admin with no --under", "--token="+s.addUser("ann", "--role=admin", "--under", plant), "backup", file)
	s.contains(s.ctl("backup", file), "verified")
	info, err := os.Stat(file)
	s.check(err)
	expect(s, "the mode", info.Mode(), 0o600)
	whole, err := os.ReadFile(file)
	s.check(err)
	flipped := bytes.Clone(whole)
	flipped[len(whole)/2] ^= 1
	for content, cause := range map[string]string{
		"":                           "is not a file that `ctl backup` wrote",
		string(whole[:20]):           "damaged or cut off",
		string(whole[:len(whole)-1]): "damaged or cut off",
		string(flipped):              "damaged or cut off",
		"penstock backup 2\n":        "format version 2",
	} {
		s.refused(cause, "restore", s.file(content), "--data", data)
	}
	s.refused("in use", "restore", file, "--data", s.nodes[master].Data)
	s.ctl("restore", file, "--data", data)
	s.refused("holds a node already", "restore", file, "--data", data)
}

func TestWhatALostStoreHeldStaysUntilItIsDumpedOrDropped(t *testing.T) {
	s, late := newSite(t, logEach), plant+"/Late"
	s.addMembers(second, third)
	file := filepath.Join(s.dir, "backup")
	s.insist("backup", file)
	s.stop(second)
	s.stop(third)
	restore := func() {
		s.stop(master)
		s.check(os.RemoveAll(s.nodes[master].Data))
		s.ctl("restore", file, "--data", s.nodes[master].Data)
		s.start(master)
	}
	restore()
	s.awaitState(line, "good")
	s.start(second) // a former node
	s.insist("backup", file)
	s.addBuffer(late, `local iter = ... for saf_id in iter() do iter:setaside(saf_id) iter:ack(saf_id) end`)
	s.useStores(late)
	s.push(line, 1, 2)
	s.awaitLedger(late, ledger{Accepted: 2, SetAside: 2})
	s.ctl("disable", late)
	s.push(line, 3, 5)
	id := fmt.Sprint("--id=", s.idOf(late))
	restore()

	s.awaitWarning(line, "points wait (3) for "+late)
	expect(s, "the number of the master's nodes", len(s.members(master)), 1)
	s.stop(line)
	s.contains(s.ctl("journal", "dump", s.nodes[line].Data, "--store", late), "dumped 3 of")
	s.start(line)
	s.ctl("create", "Buffer", late, "enabled=false", id)
	s.awaitLedger(late, ledger{Accepted: 5, SetAside: 2, Queued: 3})
	s.ctl("rm", "--force", late)
	s.awaitWarning(line, "were dropped (3)")
}

func TestTheBacklogOfAForwardThatTheBackupLacksWaitsForIt(t *testing.T) {
	const lacks = `messages of %s wait (%d) for its "forward to %s", which the restored master lacks`
	for name, save := range waysBack() {
		t.Run(name, func(t *testing.T) {
			s := newTopicSite(t, line)
			late := func(properties string) string {
				return `{path: @/Late, kind: Topic, mqtt_topic: late, forward_to_topics: [d], ` + properties + `}`
			}
			s.apply(`{path: @/Old, kind: Topic, mqtt_topic: old, enabled: false, forward_to_topics: [a]}`)
			goBack := save(s.site)
			s.apply(`{path: @/Old, kind: Topic, mqtt_topic: old, enabled: false, forward_to_topics: [b]}`, late("enabled: false"),
				`{path: @/Unwanted, kind: Topic, mqtt_topic: unwanted, enabled: false, forward_to_topics: [e]}`)
			s.publish("old", "1", "2")
			s.publish("late", "1", "2", "3")
			s.publish("unwanted", "1")
			newer := s.withBroker(line + "/Newer")
			newer.apply(late("enabled: false"))
			newer.publish("late", "1")
			id := s.idOf(newer.broker)
			s.stop(master)
			s.check(os.RemoveAll(s.nodes[master].Data))
			goBack()
			s.start(master)

			s.awaitWarning(s.broker, fmt.Sprintf(lacks, "old", 2, "b"))
			s.stop(line)
			s.start(line)
			s.awaitWarning(s.broker, fmt.Sprintf(lacks, "late", 3, "d"))
			expect(s.site, "what a purge took", s.insist("topic", "purge", s.broker, "late"), "purged 0 messages\n")
			s.ctl("set", s.broker+"/Old", "enabled=true", `forward_to_topics=["a", "b"]`)
			s.publish("old", "3")
			s.awaitStored("b", "1", "2", "3")
			s.awaitStored("a", "3")

			// Once it has an heir, it follows that to a mended target, or is dropped with it.
			s.apply(late("enabled: false"), `{path: @/Unwanted, kind: Topic, mqtt_topic: unwanted, enabled: false, forward_to_topics: [e]}`)
			s.publish("late", "4")
			s.awaitQueued(s.broker+"/Late", 3, 1)
			s.ctl("rm", "--force", s.broker+"/Unwanted")
			s.stop(line)
			s.start(line)
			s.ctl("set", s.broker+"/Late", "enabled=true", `forward_to_topics=["mended"]`)
			s.awaitStored("mended", "1", "2", "3", "4")
			s.awaitQueued(s.broker+"/Late", 0)
			expect(s.site, "the warnings", len(s.status(s.broker).Warnings), 0)
			for topic, want := range map[string]string{"late": "purged 4 messages\n", "unwanted": "purged 1 message\n"} {
				expect(s.site, "what a purge took", s.ctl("topic", "purge", s.broker, topic), want)
			}

			newer = s.withBroker(newer.broker, fmt.Sprint("--id=", id))
			s.awaitWarning(newer.broker, fmt.Sprintf(lacks, "late", 1, "d"))
			newer.apply(late("enabled: true"))
			newer.awaitStored("d", "1")
		})
	}
}

// restorable backs up, and gives the means to restore the master, any number of times.
func (s *site) restorable() (restore func()) {
	goBack := waysBack()["restored"](s)
	return func() {
		s.stop(master)
		s.check(os.RemoveAll(s.nodes[master].Data))
		goBack()
		s.start(master)
	}
}

func TestBacklogsKeepTheirOrderAndTargetThroughRestores(t *testing.T) {
	far := newTopicSite(t, plant)
	s := far.withBroker(line + "/Near")
	out, in := s.broker+"/Out", s.broker+"/In"
	connection := func(folder string) string {
		return fmt.Sprintf(`{path: @/%s/Cloud, kind: Connection, enabled: false, mqtt: {broker: %q}}`, folder, far.url)
	}
	via := func(folder string) string {
		return `{path: @/Via, kind: Topic, mqtt_topic: via, forward_to_external_brokers: [{connection: @/` + folder + `/Cloud}]}`
	}
	const feed = `{path: @/In, kind: Topic, enabled: false, mqtt_topic: in, items: {value_type: number}}`
	s.apply(`{path: @/Out, kind: Topic, enabled: false, mqtt_topic: out, forward_to_topics: [x]}`, connection("Trial"), via("Trial"))
	s.publish("out", "1")
	s.ctl("set", out, "forward_to_topics=") // so the backup has it as ended
	restore := s.restorable()
	s.apply(connection("Real"), via("Real"))
	s.publish("via", "1")
	for _, number := range []string{"2", "3", "4"} {
		s.insist("set", out, `forward_to_topics=["x"]`)
		s.apply(feed)
		s.awaitState(in, "disabled")
		s.publish("out", number)
		if s.publish("in", number); number == "3" {
			s.ctl("set", out, "forward_to_topics=") // so it is ended at the restore
		}
		restore()
		s.awaitWarning(s.broker, fmt.Sprintf(`messages of via wait (1) for its "forward to via on %s/Real/Cloud"`, s.broker))
		s.awaitWarning(s.broker, `messages of in wait (1) for its "items"`)
	}
	s.ctl("set", out, "enabled=true", `forward_to_topics=["x"]`)
	s.apply(feed, connection("Real"), via("Real"))
	for _, topic := range []string{"out", "in", "via"} {
		s.publish(topic, "5")
	}
	s.ctl("enable", in)
	s.ctl("enable", s.broker+"/Real/Cloud")
	s.awaitStored("x", numbers(1, 5)...)
	s.awaitPrinted(buffer, numbers(2, 5)...)
	far.awaitStored("via", "1", "5")
}

func TestARestoreEndsNoSubscriptionAndErasesNoTopic(t *testing.T) {
	far := newTopicSite(t, plant)
	s := far.withBroker(line+"/Near", "max_packet_size=1KiB")
	in, cloud, large := s.broker+"/In", s.broker+"/Cloud", strings.Repeat("x", 2000)
	s.apply(`{path: @/Kept, kind: Topic, mqtt_topic: kept, retention_policy: do_not_persist}`)
	restore := s.restorable()
	s.ctl("set", s.broker+"/Kept", "retention_policy=never_purge")
	s.publish("kept", "1")
	s.publish("swept", "1")
	s.apply(`{path: @/Swept, kind: Topic, mqtt_topic: swept, retention_policy: do_not_persist}`)
	s.awaitStored("swept") // by a sweep, which has noted the other's rule
	subscribe := func(connectionID, topicID uint64) {
		s.ctl("create", "Connection", cloud, "mqtt.broker="+far.url, fmt.Sprint("--id=", connectionID))
		s.ctl("create", "Topic", in, "mqtt_topic=in", "subscribe_to_external_broker.connection="+cloud, fmt.Sprint("--id=", topicID))
	}
	subscribe(0, 0)
	await(s.site, "whether it has subscribed", true, func() bool { status := s.status(in); return status.State == "good" && len(status.Warnings) == 0 })
	far.publish("in", large, "1")
	s.awaitStored("in", "1")
	connectionID, topicID := s.idOf(cloud), s.idOf(in)
	restore()

	s.awaitWarning(s.broker, `topics (1), such as "kept", keep the longer retention`)
	s.awaitStored("kept", "1")
	s.awaitWarning(line, fmt.Sprintf("entries are set aside (1) for an object that the restored master lacks: `ctl create KIND PATH --id %d`", topicID))
	far.publish("in", "2")
	s.ctl("set", s.broker, "max_packet_size=1MiB")
	subscribe(connectionID, topicID)
	s.awaitStored("in", "1", "2")
	s.insist("aside", "replay", in)
	s.awaitStored("in", "1", "2", large)
}
