package node_test

import (
	"archive/zip"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"penstock/integration/service"
	"penstock/pkg/client"
	"penstock/pkg/datafolder"
	"penstock/pkg/node"
)

var keepFormat = flag.Bool("keep-format", false, "store a site's data folders as the fixture of the present format; never for one that was released")

// asideSeven sets the value 7 aside, and is otherwise like count. A fixture has its own copy in its model.
const asideSeven = `
local iter = ...
local state = iter.state
for saf_id, _, v in iter() do
  if v == 7 then iter:setaside(saf_id, "seven") end
  state.count, state.sum = (state.count or 0) + 1, (state.sum or 0) + v
  iter:ack(saf_id)
end
if iter.length > 0 then syslib.setvalue(syslib.getselfpath() .. "/sum", state.sum) end`

// everyType is kept as current values, as history and as messages.
const everyType = `{"item":"/System/Core/Plant/Line/kept/array","value":[1,-2],"quality":0,"time":"2026-01-01T00:00:00Z","type":"int16[]"}
{"item":"/System/Core/Plant/Line/kept/bytes","value":"AP8=","quality":0,"time":"2026-01-01T00:00:00Z","type":"bytes"}
{"item":"/System/Core/Plant/Line/kept/float","value":0.1234567890123,"quality":1073741824,"time":"2026-01-01T00:00:00.000000001Z"}
{"item":"/System/Core/Plant/Line/kept/nothing","value":null,"quality":2147483648,"time":"2026-01-01T00:00:00Z"}
{"item":"/System/Core/Plant/Line/kept/text","value":"Größe","quality":0,"time":"2026-01-01T00:00:00Z"}
{"item":"/System/Core/Plant/Line/kept/wide","value":18446744073709551615,"quality":0,"time":"2026-01-01T00:00:00Z","type":"uint64"}
`

func fixture(version int) string { return fmt.Sprintf("testdata/format%d.zip", version) }

// keep stores a site that has something in each kind of file: the connector's was copied as it ran, with a compacted backlog.
func keep(t *testing.T) {
	s := newSite(t, asideSeven)
	s.ctl("create", "Broker", master+"/Mq", "listen="+service.FreeAddress(t))
	s.ctl("create", "Topic", master+"/Mq/Kept", "mqtt_topic=kept", "retention_policy=never_purge")
	s.ctl("create", "Publisher", master+"/ToMq", "batched=false", "sink.mqtt.connection="+master+"/Mq", "sink.mqtt.topic=kept")
	s.ctl("set", master, `data_store_sets=[{"name": "kept", "stores": ["`+master+`/Production", "`+master+`/ToMq"]}]`)
	s.ctl("create", "Folder", line+"/kept", "archive=kept", "description=every type")
	s.ctl("push", s.file(everyType))
	for _, store := range []string{"/Production", "/ToMq"} {
		s.awaitLedger(master+store, delivered(strings.Count(everyType, "\n")))
	}
	s.ctl("disable", master+"/Mq") // whose port may be taken when the folders are next opened
	s.ctl("attach", "add", buffer, s.file("the attachment"), "note.txt")
	s.push(line, 1, 10)
	s.awaitLedger(buffer, ledger{Accepted: 10, Delivered: 9, SetAside: 1})
	s.ctl("disable", buffer)
	for n := 11; n <= 100; n++ {
		s.push(line, n, n)
	}
	s.stop(line)
	s.start(line)
	await(s, "a compacted segment", true, func() bool { return strings.Contains(filepath.Base(s.segments(line)[0]), "_") })
	s.stop(master)
	s.stop(plant)
	s.push(line, 101, 200)
	s.check(s.client(line).Push(t.Context(), client.Point{Item: "unregistered", Value: 1000}))

	all := t.TempDir()
	for path, p := range s.nodes {
		s.check(os.CopyFS(filepath.Join(all, filepath.Base(path)), os.DirFS(p.Data)))
	}
	s.check(os.MkdirAll("testdata", 0o755))
	file, err := os.Create(fixture(datafolder.FormatVersion))
	s.check(err)
	archive := zip.NewWriter(file)
	s.check(archive.AddFS(os.DirFS(all)))
	s.check(archive.Close())
	s.check(file.Close())
}

func unpack(t *testing.T, version int) *site {
	s := &site{t: t, dir: t.TempDir(), nodes: map[string]*process{}}
	archive, err := zip.OpenReader(fixture(version))
	s.check(err)
	defer archive.Close()
	s.check(os.CopyFS(s.dir, archive))
	parent := ""
	for _, path := range []string{master, plant, line} {
		s.nodes[path] = &process{Options: node.Options{
			Data: filepath.Join(s.dir, filepath.Base(path)), Listen: service.FreeAddress(t), Parent: parent, Connector: path == line, Log: slog.New(slog.DiscardHandler),
		}}
		parent = s.nodes[path].Listen
		t.Cleanup(func() { s.stop(path) })
	}
	return s
}

func TestTheDataFoldersOfEachFormatOpenWhole(t *testing.T) {
	if *keepFormat {
		keep(t)
	}
	for version := 1; version <= datafolder.FormatVersion; version++ {
		s := unpack(t, version)
		s.contains(s.ctl("journal", "dump", s.nodes[line].Data), `/Line/unregistered","value":1000`)
		for _, path := range []string{master, plant, line} {
			s.start(path)
		}
		at := s.at(master)
		await(s, "the connector's state", "good", func() string {
			output, _ := s.try(at, "status", line)
			return strings.Join(slices.DeleteFunc(strings.Fields(output), func(word string) bool { return word != "good" }), "")
		})
		s.ctl(at, "enable", buffer)
		s.awaitValue(buffer+"/sum", 200*201/2+1000, at)
		await(s, "the ledger", ledger{Accepted: 201, Delivered: 200, SetAside: 1}, func() ledger { return s.status(buffer, at).Ledger })
		s.contains(s.ctl(at, "aside", "show", buffer), `"value":7`)
		s.contains(s.ctl(at, "attach", "get", buffer, "note.txt"), "the attachment")
		s.contains(s.ctl(at, "get", line+"/kept"), "every type")
		s.ctl(at, "set", master+"/Mq", "enabled=true", "listen="+service.FreeAddress(t))
		await(s, "the stored messages", strings.Count(everyType, "\n"), func() int {
			output, _ := s.try(at, "topic", "read", master+"/Mq", "kept", "--all")
			return strings.Count(output, line+"/kept/")
		})
		for want := range strings.Lines(everyType) {
			past := s.ctl(at, "history", strings.Split(want, `"`)[3], "-o", "json")
			expect(s, "a history", strings.Join(strings.Fields(past), ""), "["+strings.TrimSpace(want)+"]")
			got := s.ctl(at, "read", strings.Split(want, `"`)[3], "-o", "json")
			expect(s, "a current value", strings.Join(strings.Fields(got), ""), strings.TrimSpace(want))
		}
	}
}

func TestALaterFormatIsRefusedAndLeftAsItIs(t *testing.T) {
	for file, versions := range map[string][2]string{
		"node.json":          {`"format": 1`, `"format": 2`},
		"journal/checkpoint": {"PENSTOCK\x01", "PENSTOCK\x02"},
	} {
		s := unpack(t, datafolder.FormatVersion)
		options, path := s.nodes[line].Options, filepath.Join(s.nodes[line].Data, file)
		content, err := os.ReadFile(path)
		s.check(err)
		s.check(os.WriteFile(path, []byte(strings.Replace(string(content), versions[0], versions[1], 1)), 0o600))
		listing := func() (files []string) {
			entries, err := fs.ReadDir(os.DirFS(options.Data), "journal")
			s.check(err)
			for _, entry := range entries {
				info, err := entry.Info()
				s.check(err)
				files = append(files, fs.FormatFileInfo(info))
			}
			return files
		}
		before := listing()
		_, err = node.New(t.Context(), options)
		s.contains(fmt.Sprint(err), "format version 2, and this program reads up to 1")
		expect(s, "the journal's files", fmt.Sprint(listing()), fmt.Sprint(before))
	}
}
