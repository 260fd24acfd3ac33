package node_test

import (
	"strings"
	"testing"

	"penstock/pkg/cli"
)

func TestTheShellCompletesPathsAndKinds(t *testing.T) {
	s := newSite(t, logEach)
	for typed, want := range map[string]string{"status " + plant + "/L": line + "\n:6", "mv " + line + " " + master + "/Pl": plant + "\n:6", "create Con": "Connection\n"} {
		var out, debug strings.Builder
		root := cli.NewCommand()
		root.SetOut(&out)
		root.SetErr(&debug)
		root.SetArgs(append([]string{"__complete", "--context=" + s.nodes[master].Data + "/admin.json"}, strings.Fields(typed)...))
		s.check(root.ExecuteContext(t.Context()))
		s.contains(out.String(), want)
	}
}
