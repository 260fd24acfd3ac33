package modelfile_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"penstock/pkg/model"
	"penstock/pkg/model/modelfile"
)

// FuzzRead checks that a fault is the user's and names the file, and that what applies can be exported and applied back.
func FuzzRead(f *testing.F) {
	f.Add("objects:\n- {path: /System/Core/P, kind: LocalCore, data_store_sets: [{name: s, stores: [/System/Core/P/B]}]}\n" +
		"- path: /System/Core/P/B\n  kind: Buffer\n  script: |\n    return 1\n  limits: {latency: 2s}\n  sink: {mqtt: {broker: b, password: 01, username: u}}\n")
	f.Add("x-a: &a {kind: Item, type: float32, units: 'é'}\nobjects:\n- {<<: *a, path: \"/System/Core/a^/b\"}\n---\nobjects: []\n")
	f.Add("objects: [{path: /System/Core/F, kind: Folder, description: \" a\\n\\tb\", custom: {properties: {1: 0x1F, b: 1.50}, tables: {t: [{a: true, b: ~}]}}}]")
	empty := founded(f)
	f.Fuzz(func(t *testing.T, text string) {
		// A script_file could be any file of this machine.
		if strings.Contains(text, "_file") {
			return
		}
		tree, _, err := apply(empty, text, "m.yaml")
		if err == nil {
			appliesBack(t, tree)
		} else if !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), "m.yaml") {
			t.Fatalf("got %v", err)
		}
	})
}

func TestSmallFilesCannotExpandWithoutEnd(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "s.lua"), []byte("--"+strings.Repeat("x", 100_000)), 0o600); err != nil {
		t.Fatal(err)
	}
	objects := func(count int, properties string) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "- {path: /System/Core/b%d, kind: Buffer, %s}\n", i, properties)
		}
		return "objects:\n" + text.String()
	}
	const expands = "more than the limit of 128 MiB plus 200 times its size"
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = fmt.Sprintf("k%d: 1", i)
	}
	// Each mapping overrides the same keys, so the objects are small and only the work is large.
	merges := "x-a: &a {" + strings.Join(keys[:100], ",") + "}\nx-b: &b {<<: [" + strings.Repeat("*a,", 1000) + "]}\n"
	for name, c := range map[string]struct{ text, want string }{
		"shared script": {objects(20, "script_file: s.lua"), "<nil>"},
		"merges":        {merges + objects(1000, "custom: {properties: *b}"), expands},
		"long name":     {objects(1, "custom: {? "+strings.Repeat("n", 300_000)+" : {"+strings.Join(keys, ",")+"}}"), expands},
		"nesting":       {objects(1, "custom: "+strings.Repeat("[", 1<<20)), "depth"},
	} {
		if _, err := modelfile.Read(strings.NewReader(c.text), filepath.Join(dir, "m.yaml")); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %.300v, want %s", name, err, c.want)
		}
	}
}
