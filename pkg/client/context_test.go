package client_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"penstock/pkg/client"
)

func TestRememberingNodesKeepsTheRestOfAContextFile(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file, link, nodes := filepath.Join(t.TempDir(), "admin.json"), filepath.Join(t.TempDir(), "link"), []string{"a:1", "b:1"}
	check(os.WriteFile(file, []byte(`{"server": "a:1", "token": "t", "note": "mine"}`), 0o600))
	check(os.Chmod(file, 0o640))
	check(os.Symlink(file, link))
	check(client.RememberNodes(link, nodes))
	text, err := os.ReadFile(file)
	check(err)
	if info, _ := os.Stat(file); info.Mode() != 0o640 || !strings.Contains(string(text), `"note": "mine"`) {
		t.Errorf("the file has the mode %v and holds %s", info.Mode(), text)
	}
	check(os.Chmod(file, 0o400))
	if client.RememberNodes(file, []string{"c:1"}) == nil {
		t.Error("a read-only file was replaced")
	}
	if c, err := client.LoadContext(file); err != nil || c.Token != "t" || !slices.Equal(c.Nodes, nodes) {
		t.Errorf("got %+v, %v", c, err)
	}
}
