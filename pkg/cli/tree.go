package cli

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/model"
	penstockv1 "penstock/proto/penstock/v1"
)

type treeEntry struct {
	Path string `json:"path"`
	Kind string `json:"kind"`
	ID   uint64 `json:"id"`
	// Enabled is the object's own setting, whatever is disabled above it.
	Enabled  bool `json:"enabled"`
	Removing bool `json:"removing"`
}

func (a *app) treeCommand() *cobra.Command {
	var depth uint
	cmd := &cobra.Command{
		Use:   "tree [PATH]",
		Short: "List an object and all below it",
		Args:  arguments(0, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			objects, err := fetchObjects(cmd.Context(), c, optional(args, ""), true)
			if err != nil {
				return err
			}
			top := len(model.Split(objects[0].Path))
			level := func(path string) int { return len(model.Split(path)) - top }
			var entries []treeEntry
			for _, o := range objects {
				if depth == 0 || uint(level(o.Path)) <= depth {
					entries = append(entries, treeEntry{o.Path, o.Kind, o.Id, enabled(o), o.Removing})
				}
			}
			return a.print(cmd, entries, func(w io.Writer) {
				t := newTable(w)
				for _, e := range entries {
					name := e.Path
					if n := level(e.Path); n > 0 {
						name = strings.Repeat("  ", n) + model.Escape(model.Base(e.Path))
					}
					t.row(name, e.label())
				}
				t.flush()
			})
		}),
	}
	cmd.Flags().UintVar(&depth, "depth", 0, "show only this many levels below the object")
	return cmd
}

func enabled(o *penstockv1.Object) bool {
	set := struct{ Enabled bool }{true}
	_ = json.Unmarshal([]byte(o.Properties), &set) // no properties leave the default
	return set.Enabled
}

func (e treeEntry) label() string {
	label := e.Kind
	if !e.Enabled {
		label += ", disabled"
	}
	if e.Removing {
		label += ", being removed"
	}
	return label
}
