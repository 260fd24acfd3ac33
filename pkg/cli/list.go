package cli

import (
	"cmp"
	"io"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/kind"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

// listEntry has what holds for an object, whether it is set there or above.
type listEntry struct {
	Path    string `json:"path"`
	Kind    string `json:"kind"`
	Enabled bool   `json:"enabled"`
	Archive string `json:"archive"`
	Units   string `json:"units"`
}

func listEntryOf(e *penstockv1.ExploreEntry) listEntry {
	return listEntry{e.Path, e.Kind, e.Enabled, e.Archive, e.Units}
}

func (a *app) listCommand() *cobra.Command {
	req := &penstockv1.ExploreRequest{Limit: explorePage}
	cmd := &cobra.Command{
		Use: "ls [PATH]", Short: "List an object's children, or search all below it", Args: arguments(0, 1),
		Example: `  ctl ls /System/Core
  ctl ls --search 'pump flow'
  ctl ls --store /System/Core/Plant1/ToKafka`,
	}
	cmd.Flags().StringVar(&req.Search, "search", "", "list all below whose path, alias or description has these `words`, in any case")
	cmd.Flags().StringVar(&req.Store, "store", "", "list the items below whose points go to the store at this `path`")
	cmd.RunE = a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
		req.Path = optional(args, "")
		entries, cutOff := []listEntry{}, false
		for more := true; more; {
			page, err := penstockv1.NewConsoleServiceClient(c.Conn()).Explore(cmd.Context(), req)
			if err != nil {
				return err
			}
			entries, cutOff = append(entries, mapped(page.Entries, listEntryOf)...), cutOff || page.CutOff
			if more = page.More; more {
				req.After = entries[len(entries)-1].Path
			}
		}
		if cutOff {
			program.Report(cmd, "the master is out of reach, so this is from the node's copy of the model, which lacks other sites' items")
		}
		return a.print(cmd, entries, func(w io.Writer) {
			t := newTable(w, "PATH", "KIND", "ARCHIVE", "UNITS")
			for _, e := range entries {
				if e.Kind != string(kind.ItemKind) {
					e.Archive = ""
				}
				t.row(e.Path, treeEntry{Kind: e.Kind, Enabled: e.Enabled}.label(), cmp.Or(e.Archive, "-"), cmp.Or(e.Units, "-"))
			}
			t.flush()
		})
	})
	return cmd
}

// explorePage is the most that a node gives in one answer.
const explorePage = 1000
