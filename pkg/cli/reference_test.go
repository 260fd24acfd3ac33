package cli_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"penstock/pkg/cli"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func describeCommands(text *strings.Builder, cmd *cobra.Command) {
	cmd.DisableFlagsInUseLine = true
	if !cmd.HasSubCommands() {
		fmt.Fprintf(text, "\n## %s\n\n%s.\n\n```\n%s\n", cmd.CommandPath(), cmd.Short, cmd.UseLine())
		fmt.Fprintf(text, "%s```\n", cmd.NonInheritedFlags().FlagUsagesWrapped(140))
	}
	for _, below := range cmd.Commands() {
		describeCommands(text, below)
	}
}

func TestTheReferenceIsCurrent(t *testing.T) {
	const file = "../../docs/commands.md"
	var text strings.Builder
	root := cli.NewCommand()
	fmt.Fprintf(&text, "# Commands of ctl\n\n<!-- Generated: go test ./pkg/cli -run Reference -update -->\n\n"+
		"`--help` says more about each, and [ctl.md](ctl.md) how they work together. [nodes.md](nodes.md) covers `core` and `connector`. All take these flags:\n\n```\n%s```\n",
		root.PersistentFlags().FlagUsagesWrapped(140))
	if describeCommands(&text, root); *update {
		if err := os.WriteFile(file, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if content, _ := os.ReadFile(file); string(content) != text.String() {
		t.Fatal("docs/commands.md is stale: run this test with -update")
	}
}
