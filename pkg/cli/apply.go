package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/model"
	"penstock/pkg/model/modelfile"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [-f] FILE...",
		Short: "Create or update the objects of a model file, all or none",
		Long: `Create or update the objects of a model file, all or none, and show the difference.

A property that the file leaves out of an object goes back to its default.
Objects that the file leaves out stay as they are.

An object with a revision, as export writes it, is refused if it would overwrite
what others have changed since. Without one, apply says what it overwrites.

A .csv, .tsv, .txt or .xlsx file is a tag list, with one item in each row.`,
		Args: cobra.ArbitraryArgs,
	}
	files := cmd.Flags().StringArrayP("file", "f", nil, "the model `file`, or - for standard input; may be repeated")
	var tags modelfile.TagOptions
	cmd.Flags().StringVar(&tags.Under, "under", "", "the `path` that a tag list's names start from, in place of "+model.MasterPath)
	tags.AddListFlags(cmd.Flags())
	req := &penstockv1.ChangeRequest{}
	cmd.Flags().BoolVar(&req.Overwrite, "overwrite", false, "apply objects even if others have changed them since their revision")
	return a.changeCommand(cmd, req, func(_ *client.Client, args []string) (all []*penstockv1.Edit, err error) {
		names := slices.Concat(*files, args)
		if len(names) == 0 {
			return nil, fmt.Errorf("name a model file, or - for standard input\nUsage: %s", cmd.UseLine())
		}
		first := map[string]*penstockv1.Edit{}
		for _, name := range names {
			edits, err := readModel(cmd, name, tags)
			if err != nil {
				return nil, err
			}
			for _, edit := range edits {
				if other := first[edit.Path]; other != nil {
					return nil, model.Locate(edit, "", fmt.Errorf("it is also at %s:%d", other.File, model.LineOf(other, "")))
				}
				if len(names) > 1 {
					first[edit.Path] = edit
				}
			}
			all, req.Files = append(all, edits...), append(req.Files, whereabouts(name))
		}
		return all, nil
	})
}

// whereabouts tells one copy of a file from another, even if their users share a token.
func whereabouts(name string) string {
	host, _ := os.Hostname() // the path alone tells most apart
	if absolute, err := filepath.Abs(name); err == nil {
		name = absolute
	}
	return strings.ToValidUTF8(host+":"+name, "?")
}

func readModel(cmd *cobra.Command, name string, tags modelfile.TagOptions) ([]*penstockv1.Edit, error) {
	if name == "-" {
		return modelfile.Read(cmd.InOrStdin(), "standard input")
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readTagsOrModel(file, name, tags)
}

func (a *app) exportCommand() *cobra.Command {
	var plain bool
	cmd := &cobra.Command{
		Use:   "export [PATH]",
		Short: "Print an object and all below it as a model file, without secrets",
		Args:  arguments(0, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			objects, err := fetchObjects(cmd.Context(), c, optional(args, ""), true)
			if err != nil {
				return err
			}
			for _, o := range objects {
				if plain {
					o.Revision = ""
				}
			}
			if a.output != jsonFormat {
				return modelfile.Write(cmd.OutOrStdout(), objects)
			}
			entries, err := exportEntries(objects)
			if err != nil {
				return err
			}
			return a.print(cmd, map[string]any{"objects": entries}, nil)
		}),
	}
	cmd.Flags().BoolVar(&plain, "no-revisions", false, "leave out the revisions, for a file that is to be the only source of these objects")
	return cmd
}

// exportEntries leaves out what is being removed, as modelfile.Write does.
func exportEntries(objects []*penstockv1.Object) ([]map[string]any, error) {
	entries, removing := []map[string]any{}, ""
	for _, o := range objects {
		switch {
		case removing != "" && model.Within(o.Path, removing):
		case o.Removing:
			removing = o.Path
		default:
			entry, err := decodeProperties(o.Properties)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", o.Path, err)
			}
			if entry["path"], entry["kind"] = o.Path, o.Kind; o.Revision != "" {
				entry["revision"] = o.Revision
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}
