package modelfile_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/model/modelfile"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func founded(t failer) *model.Tree {
	t.Helper()
	tree, _, err := model.Apply(model.Empty(), &nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{}}})
	if err != nil {
		t.Fatalf("found: %v", err)
	}
	return tree
}

func change(tree *model.Tree, edits ...*penstockv1.Edit) (*model.Tree, model.Result, error) {
	return model.Apply(tree, &nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: edits}}})
}

func apply(tree *model.Tree, text, name string) (*model.Tree, model.Result, error) {
	edits, err := modelfile.Read(strings.NewReader(text), name)
	if err != nil {
		return nil, model.Result{}, err
	}
	return change(tree, edits...)
}

func mustApply(t failer, tree *model.Tree, text string) *model.Tree {
	t.Helper()
	tree, _, err := apply(tree, text, "testdata/plant.yaml")
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return tree
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func utf16(text string, order unicode.Endianness) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestPlant(t *testing.T) {
	tree := mustApply(t, founded(t), readFile(t, "testdata/plant.yaml"))
	store := tree.Get("/System/Core/Plant1/ToKafka")
	buffer := store.Spec.(*kind.Buffer)
	if buffer.Script != readFile(t, "testdata/send.lua") || buffer.Limits.MaxSize != 16<<20 || buffer.Sink.Kafka.Properties["linger.ms"] != "5" {
		t.Errorf("buffer is %s", store.Properties)
	}
	if got := tree.Stores("/System/Core/Plant1/Line3/x"); len(got) != 1 || got[0] != store.ID {
		t.Errorf("the line's points go to %v, want %d", got, store.ID)
	}
}

func TestSavedAnotherWay(t *testing.T) {
	plant := readFile(t, "testdata/plant.yaml")
	tree := mustApply(t, founded(t), plant)
	const line = "  - path: /System/Core/Plant1/Line3\n"
	crlf := strings.ReplaceAll(plant, "\n", "\r\n")
	for name, text := range map[string]string{
		"byte-order mark":  "\ufeff" + plant,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(plant, "\n", "\r"),
		"UTF-16 LE":        utf16(crlf, unicode.LittleEndian),
		"UTF-16 BE":        utf16(plant, unicode.BigEndian),
		"no final newline": strings.TrimSpace(plant),
		"documents":        "---\n---\n" + strings.Replace(plant, line, "...\n---\nobjects:\n"+line, 1) + "---\n# end\n",
		"joined files":     "\ufeff" + strings.Replace(plant, line, "---\n\ufeffobjects:\n"+line, 1),
		"other spellings":  strings.NewReplacer("false", "No", "true", "TRUE", "1000000", "1_000_000", "kind: Item", "kind: item").Replace(plant),
		"anchors": "x-slow: &slow {parallel: true, retry_latency: 5s}\nx-set: &set cloud\n" +
			strings.NewReplacer("retry_latency: 5s", "<<: [*slow]", "archive: cloud", "archive: *set").Replace(plant),
	} {
		t.Run(name, func(t *testing.T) {
			if mustApply(t, tree, text) != tree || export(t, mustApply(t, founded(t), text)) != export(t, tree) {
				t.Error("it reads differently")
			}
		})
	}
}

func TestTextStaysAsWritten(t *testing.T) {
	tree := mustApply(t, founded(t), `
objects:
  - path: /System/Core/B
    kind: Buffer
    description: 2026-03-01
    display_alias: no
    custom: {properties: {1: 0x1F, b: 1.50, c: True}, tables: {t: [{id: 18446744073709551615, code: 007, ok: True, x: 1.0}]}}
    sink: {mqtt: {broker: "tcp://h:1", topic: 1.10, username: true, password: 0123, protocol: 5}}`)
	const want = `{"custom":{"properties":{"1":"0x1F","b":1.50,"c":"True"},"tables":{"t":[{"code":"007","id":18446744073709551615,"ok":true,"x":1.0}]}},` +
		`"description":"2026-03-01","display_alias":"no",` +
		`"sink":{"mqtt":{"broker":"tcp://h:1","password":"0123","protocol":5,"topic":"1.10","username":"true"}}}`
	if got := tree.Get("/System/Core/B").Properties; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAccentsApartFromLetters(t *testing.T) {
	tree := mustApply(t, founded(t), "objects:\n- {path: /System/Core/Su\u0308d, kind: Buffer}\n"+
		"- {path: /System/Core, kind: Core, data_store_sets: [{name: s, stores: [/System/Core/Su\u0308d]}]}")
	if tree.Get("/System/Core/Süd") == nil {
		t.Error("the accent was not joined to its letter")
	}
}

func TestScriptFile(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ content, fault string }{
		{"\ufeff-- é\r\nreturn\r\n", ""},
		{utf16("-- é\r\nreturn\r\n", unicode.LittleEndian), ""},
		{"return\n-- \xe9\n", "a.lua:2: the text is not UTF-8"},
		{strings.Repeat("-", model.MaxProperties), "the limit is 768KiB"},
		{strings.Repeat("-", 5*model.MaxProperties), "a.lua is larger than 768KiB"},
	} {
		if err := os.WriteFile(filepath.Join(dir, "a.lua"), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		edits, err := modelfile.Read(strings.NewReader("objects:\n- path: /System/Core/B\n  kind: Buffer\n  script_file: ../a.lua"),
			filepath.Join(dir, "site", "m.yaml"))
		switch {
		case c.fault != "":
			if !strings.Contains(fmt.Sprint(err), c.fault) {
				t.Errorf("got %v, want %q", err, c.fault)
			}
		case err != nil:
			t.Error(err)
		case edits[0].Properties != `{"script":"-- é\nreturn\n"}` || model.LineOf(edits[0], "script") != 4:
			t.Errorf("got %v", edits[0])
		}
	}
}

func TestRefusals(t *testing.T) {
	const buffer = "objects:\n  - path: /System/Core/B\n    kind: Buffer\n"
	bomb := "x-0: &a0 [x, x]\n"
	mergeBomb := "x-0: &a0 {}\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		mergeBomb += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	for _, c := range []struct{ text, want string }{
		{"", `m.yaml has no objects`},
		{"# nothing\n", `m.yaml has no objects`},
		{"- path: /System/Core/B", `m.yaml:1: expected "objects:"`},
		{"\nobject: []", `m.yaml:2: unknown key "object": objects are listed below "objects"`},
		{"objects:\n  path: /System/Core/B", `m.yaml:1: objects must be a list`},
		{"objects:\n  - /System/Core/B", `m.yaml:2: expected an object`},
		{"objects:\n  - kind: Item", `m.yaml:2: the object has no "path"`},
		{"objects:\n  - path: /System/Core/B", `m.yaml:2: the object has no "kind"`},
		{"objects:\n  - path: [a]", `m.yaml:2: path: expected a string`},
		{"objects:\n  - kind: Item\n    path: B", `m.yaml:3: path "B" must start with /`},
		{"objects:\n  - {kind: Item, path: /B}", `m.yaml:2: /B is not below /System/Core`},
		{"objects:\n  - path: /System/Core/B\n    kind: Bufer", `m.yaml:3: /System/Core/B: kind: unknown kind "Bufer"; the nearest is "Buffer"`},
		{buffer + "  - {path: /System/Core/B/, kind: Item}", `m.yaml:4: /System/Core/B is listed twice, first on line 2`},
		{buffer + "    path: /System/Core/C", `m.yaml:4: "path" is set twice, first on line 2`},
		{buffer + "    limits:\n      latency: 1s\n      max_itms: 5", `m.yaml:6: /System/Core/B: limits.max_itms: unknown property; the nearest is "limits.max_items"`},
		{buffer + "    limts:", `m.yaml:4: /System/Core/B: limts: unknown property; the nearest is "limits"`},
		{buffer + "    latency: 1s", `the nearest is "limits.latency"`},
		{buffer + "    limits.latency: 1s", `the nearest is "limits"`},
		{buffer + "    limits:\n      latency: 1000", `m.yaml:5: /System/Core/B: limits.latency: expected a duration with a unit`},
		{buffer + "    limits:\n      max_items: many", `m.yaml:5: /System/Core/B: limits.max_items: expected a whole number, not "many"`},
		{buffer + "    limits: {min_items: 9, max_items: 5}", `m.yaml:4: /System/Core/B: limits: min_items (9) is above max_items (5)`},
		{buffer + "    enabled: 1", `m.yaml:4: /System/Core/B: enabled: expected true or false, not 1`},
		{buffer + "    sink:\n      kafka:\n        topic: t", `m.yaml:5: /System/Core/B: sink.kafka.bootstrap_servers: a value is required`},
		{buffer + "    archive: prodution", `m.yaml:4: /System/Core/B: archive: no core at or above it has a data store set "prodution"; the nearest is "production"`},
		{buffer + "---\nobjects:\n- path: /System/Core/P\n  kind: LocalCore\n  data_store_sets:\n  - name: s\n    stores:\n    - /System/Core/B\n    - /System/Core/Tst",
			`m.yaml:12: /System/Core/P: data_store_sets.0.stores.1: there is no store "/System/Core/Tst"; the nearest is /System/Core/Test`},
		{buffer + "    script_file: absent.lua", `m.yaml:4: /System/Core/B: script_file: open absent.lua`},
		{buffer + "    script_file: [a]", `script_file: expected the name of a file`},
		{buffer + "    scriptfile: a.lua", `m.yaml:4: /System/Core/B: scriptfile: unknown property; the nearest is "script_file"`},
		{buffer + "    script: x\n    script_file: a.lua", `m.yaml:5: /System/Core/B: script_file: set script or script_file, not both`},
		{buffer + "    script: !include a.lua", `m.yaml:4: script: YAML tags are not supported`},
		{buffer + "    description: {{ name }}", `m.yaml:4: expected a name`},
		{buffer + "    description: caf\xe9", `m.yaml:4: the text is not UTF-8`},
		{"objects:\n  - path:\u00a0/System/Core/B\n    kind: Item", `no-break space`},
		{buffer + "\tenabled: true", `indent with spaces`},
		{buffer + "    description: 'open\n\n", `that starts on line 4`},
		{buffer + "    description: *nowhere", `m.yaml:4: not valid YAML`},
		{buffer + "    <<: text", `m.yaml:4: << can merge only mappings`},
		{buffer + "    custom: &c {tables: *c}", `an alias refers to itself`},
		{buffer + "    custom: &c {<<: *c}", `an alias refers to itself`},
		{bomb + buffer + "    custom: *a39", `too large`},
		{mergeBomb + buffer + "    custom: *a39", `too large`},
	} {
		_, _, err := apply(founded(t), c.text, "m.yaml")
		if !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.200s\ngot  %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestManualsExamplesApply(t *testing.T) {
	examples := strings.Split(readFile(t, "../../../docs/model.md"), "```yaml")[1:]
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	tree := founded(t)
	for _, example := range examples {
		text, _, _ := strings.Cut(example, "```")
		tree = mustApply(t, tree, text)
	}
}
