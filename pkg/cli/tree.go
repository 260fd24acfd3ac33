package cli

import (
	"encoding/json"
	"fmt"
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
			request := &penstockv1.ListRequest{Path: optional(args, ""), Recursive: true, Depth: uint64(depth), AllowPartial: len(args) == 0}
			responses, err := receiveAll(penstockv1.NewModelServiceClient(c.Conn()).List(cmd.Context(), request))
			if err != nil {
				return err
			}
			var entries []treeEntry
			for _, response := range responses {
				for _, o := range response.Objects {
					entries = append(entries, treeEntry{o.Path, o.Kind, o.Id, enabled(o), o.Removing})
				}
			}
			if len(entries) == 0 {
				return fmt.Errorf("there is no object at %s", request.Path)
			} else if responses[0].Partial {
				cmd.PrintErrln("The master cannot be reached, so this is only the node's own part of the model.")
			}
			return a.print(cmd, entries, func(w io.Writer) {
				t, top := newTable(w), len(model.Split(entries[0].Path))
				for _, e := range entries {
					name := e.Path
					if n := len(model.Split(e.Path)) - top; n > 0 {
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
