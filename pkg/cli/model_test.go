package cli_test

import (
	"fmt"
	"strings"
	"testing"
)

const (
	plant  = "/System/Core/Plant1"
	buffer = plant + "/ToKafka"
)

const plantModel = `objects:
  - path: /System/Core/Plant1
    kind: LocalCore
    data_store_sets:
      - {name: cloud, stores: [/System/Core/Plant1/ToKafka]}
  - path: /System/Core/Plant1/Line3
    kind: Connector
    archive: cloud
  - path: /System/Core/Plant1/ToKafka
    kind: Buffer
    script_file: send.lua
    sink:
      mqtt: {broker: "tcp://127.0.0.1:1883", topic: plant1, username: me, password: hunter2}
`

const sendScript = "local iter = ...\nlocal n = 1\nprint(n)\n"

func (s *site) plantFile() string {
	s.file("send.lua", sendScript)
	return s.file("plant.yaml", plantModel)
}

func newPlant(t *testing.T) *site {
	s := newSite(t)
	s.ok("apply", "-f", s.plantFile())
	return s
}

func TestApply(t *testing.T) {
	s := newSite(t, func(s *site) { s.model.notes = []string{"Line3 is offline"} })
	file := s.plantFile()
	s.has(s.ok("apply", "-f", file, "--dry-run"), "created Buffer "+buffer, "script: (3 lines)", "dry run: nothing was changed")
	s.fails("get", plant)

	r := s.pipe("", "apply", "-f", file)
	s.has(r.stdout, "created LocalCore "+plant, `created Connector /System/Core/Plant1/Line3 archive: "cloud"`, `password: "<redacted>"`)
	s.equal(r.stderr, "ctl: Line3 is offline\n")
	s.equal(s.ok("apply", "-f", file), "no difference\n")

	s.file("send.lua", strings.Replace(sendScript, "n = 1", "n = 2", 1))
	s.equal(s.ok("apply", "-f", file), "changed Buffer "+buffer+"\n  script, from line 2:\n    - local n = 1\n    + local n = 2\n")
}

func TestApplyIsAllOrNothing(t *testing.T) {
	s := newSite(t)
	good := s.plantFile()
	bad := s.file("bad.yaml", "objects:\n  - path: /System/Core/Plant1/Line4\n    kind: Connector\n    archive: clod\n")
	s.has(s.fails("apply", "-f", good, "-f", bad), "bad.yaml:4", `"cloud"`)
	s.has(s.fails("apply", "-f", good, "-f", s.file("copy.yaml", plantModel)), "copy.yaml:2", "plant.yaml:2")
	s.has(s.fails("apply", "-f", good+".missing"), "no such file")
	s.fails("get", plant)
}

func TestApplyLargerThanARequest(t *testing.T) {
	s := newSite(t)
	s.file("big.lua", "--"+strings.Repeat("x", 700<<10)+"\n\n")
	text := "objects:\n"
	for i := range 4 {
		text += fmt.Sprintf("  - {path: /System/Core/B%d, kind: Buffer, script_file: big.lua}\n", i)
	}
	if n := strings.Count(s.ok("apply", "-f", s.file("big.yaml", text)), "created Buffer"); n != 4 {
		t.Errorf("created %d of 4", n)
	}
}

func TestExportAppliesBack(t *testing.T) {
	s := newPlant(t)
	s.ok("create", "Buffer", plant+"/Old", "script=return")
	s.ok("rm", plant+"/Old")
	for _, format := range []string{"table", "yaml", "json"} {
		text := s.ok("export", "-o", format)
		if s.has(text, buffer); strings.Contains(text, "hunter2") {
			t.Errorf("the %s export has the secret", format)
		}
		r := s.pipe(text, "apply", "-f", "-")
		s.equal(r.stdout+r.stderr, "no difference\n")
	}
}

func TestGetAndSet(t *testing.T) {
	s := newPlant(t)
	s.has(s.ok("get", buffer), "kind Buffer", "limits.latency 1s", "script (3 lines)", "sink.mqtt.password <redacted>")
	s.equal(s.ok("get", buffer, "script"), sendScript)
	s.equal(s.ok("get", buffer, "description", "-o", "json"), "null\n")

	s.has(s.ok("set", buffer, "limits.min_items=10", "description=10", "processing.suppress_acks=true"), "limits.min_items: 10")
	s.has(s.ok("get", buffer, "-o", "json"), `"min_items": 10`, `"description": "10"`, `"suppress_acks": true`, `"kind": "Buffer"`)
	s.has(s.ok("get", buffer, "limits", "-o", "yaml"), "min_items: 10")
	s.has(s.ok("set", buffer, "limits.min_items=", "-o", "json"), `"name": "limits.min_items", "old": 10 }`)
	s.equal(s.ok("get", buffer, "limits.min_items"), "1\n")

	s.ok("set", buffer, "script_file="+s.file("new.lua", "\ufeffreturn\n"))
	s.equal(s.ok("get", buffer, "script", "-o", "json"), `"return\n"`+"\n")
}

func TestBadEdits(t *testing.T) {
	s := newPlant(t)
	before := s.ok("export")
	s.has(s.fails("get", buffer, "limits.latancy"), "limits.latency")
	s.has(s.fails("get", plant+"/ToKafak"), buffer)
	s.has(s.fails("set", buffer), "nothing to set")
	s.has(s.fails("set", buffer, "description=ok", "limits.latancy=2s"), "latency")
	s.has(s.fails("set", buffer, "description=ok", "limits.latency=soon"), "limits.latency", "soon")
	s.has(s.fails("set", buffer, "description"), "NAME=VALUE")
	s.has(s.fails("set", buffer, "description=caf\xe9"), "not UTF-8")
	s.has(s.fails("set", buffer, "--from-file", "x.lua"), "NAME=FILE")
	s.has(s.fails("create", "Bufer", plant+"/B"), "Buffer")
	s.has(s.fails("create", "Folder", plant), "exists")
	s.has(s.fails("mv", buffer), "Usage: ctl mv OLD NEW")
	s.equal(s.ok("export"), before)
}

func TestCustomData(t *testing.T) {
	s := newPlant(t)
	table := s.file("limits.json", `[{"tag": "a&b", "high": 9007199254740993}, {"tag": "c", "low": 1.5}]`)
	s.ok("set", plant, "custom.string=serviced", "custom.properties.site.area=007", "--from-file", "custom.tables.limits="+table)
	s.equal(s.ok("get", plant, "custom.string"), "serviced\n")
	s.equal(s.ok("get", plant, "custom.properties.site.area"), "007\n")
	s.equal(s.ok("get", plant, "custom.tables.limits"), ""+
		"high              low  tag\n"+
		"9007199254740993       a&b\n"+
		"                  1.5  c\n")
	s.ok("set", plant, "custom.tables.limits=")
	s.fails("get", plant, "custom.tables.limits")
}

func TestTreeFollowsEdits(t *testing.T) {
	s := newPlant(t)
	s.ok("create", "item", plant+"/Line3/pump1/m3^/h", "units=m3/h")
	s.ok("disable", plant+"/Line3")
	s.has(s.ok("mv", buffer, plant+"/Out"), "moved Buffer "+buffer+" to "+plant+"/Out")
	s.has(s.fails("rm", plant+"/Out"), "would have no store")
	s.ok("set", plant+"/Line3", "archive=none")
	s.has(s.ok("rm", plant+"/Out"), "removing Buffer")
	s.equal(s.ok("tree", plant), ""+
		"/System/Core/Plant1  LocalCore\n"+
		"  Line3              Connector, disabled\n"+
		"    pump1            Folder\n"+
		"      m3^/h          Item\n"+
		"  Out                Buffer, being removed\n")
	s.ok("enable", plant+"/Line3")
	s.has(s.ok("rm", plant+"/Out", "--force"), "removed Buffer")
	s.equal(s.ok("tree", plant, "--depth", "1"), "/System/Core/Plant1  LocalCore\n  Line3              Connector\n")
	s.has(s.ok("tree", "-o", "json"), `"path": "/System", "kind": "Folder"`)
}

func TestExplainNeedsNoNode(t *testing.T) {
	s := &site{T: t}
	s.has(s.ok("explain"), "LocalCore", "Simulator")
	s.has(s.ok("explain", "connector"), "journal.max_size (size; at least 256KiB; default 20GiB)")
	s.has(s.ok("explain", "Buffer", "-o", "json"), `"name": "limits.latency"`)
	s.has(s.fails("explain", "Conector"), "Connector")
}
