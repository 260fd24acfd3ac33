package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"penstock/pkg/client"
	"penstock/pkg/kind"
	"penstock/pkg/program"
	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

// luaFileName matches nothing that is a script.
var luaFileName = regexp.MustCompile(`^[^\s=(]+\.lua$`)

// editCommand completes a command that makes one change to the model.
func (a *app) editCommand(cmd *cobra.Command, edits func(c *client.Client, args []string) ([]*penstockv1.Edit, error)) *cobra.Command {
	return a.changeCommand(cmd, &penstockv1.ChangeRequest{}, edits)
}

// changeCommand is editCommand with a request that flags, or edits, may fill in.
func (a *app) changeCommand(cmd *cobra.Command, req *penstockv1.ChangeRequest, edits func(c *client.Client, args []string) ([]*penstockv1.Edit, error)) *cobra.Command {
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show the difference and change nothing")
	cmd.RunE = a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
		list, err := edits(c, args)
		if err != nil {
			return err
		}
		result, err := change(cmd.Context(), c, req, list)
		if err != nil {
			return err
		}
		for _, note := range result.Notes {
			program.Report(cmd, note)
		}
		return a.print(cmd, result, func(w io.Writer) { printChange(w, result) })
	})
	return cmd
}

func (a *app) createCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create KIND PATH [NAME=VALUE...]",
		Short: "Create an object, and any folders that are missing on its path",
		Example: `  ctl create Connector /System/Core/Plant1/Line3 journal.max_size=2GiB
  ctl create Buffer /System/Core/Plant1/Mean script_file=mean.lua`,
		Args: arguments(2, -1),
	}
	assign := addAssignFlags(cmd)
	id := cmd.Flags().Uint64("id", 0, "the `id` that the store, source, connection or component had before the master was restored")
	return a.editCommand(cmd, func(_ *client.Client, args []string) ([]*penstockv1.Edit, error) {
		k, err := schema.ParseKind(args[0])
		if err != nil {
			return nil, err
		}
		properties, err := assign(k, args[2:])
		return []*penstockv1.Edit{{Operation: penstockv1.Operation_OPERATION_CREATE, Path: args[1], Kind: string(k), Properties: properties, Id: *id}}, err
	})
}

func (a *app) setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set PATH NAME=VALUE...",
		Short: "Change some of an object's properties",
		Long: `Change some of an object's properties, all or none.

Nested names take dots. A list or a table is written as JSON. An empty value
restores the default.`,
		Example: `  ctl set /System/Core/Plant1/ToKafka processing.suppress_acks=true limits.latency=
  ctl set /System/Core/Plant1/ToKafka script_file=to_kafka.lua
  ctl set /System/Core/Plant1 custom.properties.area=north --from-file custom.tables.limits=limits.json`,
		Args: arguments(1, -1),
	}
	assign := addAssignFlags(cmd)
	revision := cmd.Flags().String("revision", "", "refuse if these properties have changed since get showed this `revision`")
	return a.editCommand(cmd, func(c *client.Client, args []string) ([]*penstockv1.Edit, error) {
		// The kind says whether 10 is a number or a text.
		o, err := fetchObject(cmd.Context(), c, args[0])
		if err != nil {
			return nil, err
		}
		patch, err := assign(kind.Name(o.Kind), args[1:])
		if patch == schema.None {
			err = errors.New("nothing to set: add NAME=VALUE")
		}
		return []*penstockv1.Edit{{Operation: penstockv1.Operation_OPERATION_SET, Path: o.Path, Properties: patch, Revision: *revision}}, err
	})
}

// addAssignFlags gives a function that turns NAME=VALUE arguments, and the
// files that the command names, into a merge patch.
func addAssignFlags(cmd *cobra.Command) func(k kind.Name, args []string) (string, error) {
	fromFile := cmd.Flags().StringArray("from-file", nil, "set a property to a file's text, given as `NAME=FILE`; may be repeated")
	return func(k kind.Name, args []string) (string, error) {
		var pairs []string
		files := *fromFile
		for _, arg := range args {
			if file, ok := strings.CutPrefix(arg, "script_file="); ok {
				files = append(files, "script="+file)
			} else if text, ok := strings.CutPrefix(arg, "script="); ok && luaFileName.MatchString(text) {
				return "", fmt.Errorf("script takes the text itself: for a file, write script_file=%s", strings.TrimPrefix(text, "@"))
			} else {
				pairs = append(pairs, arg)
			}
		}
		for _, pair := range files {
			name, file, ok := strings.Cut(pair, "=")
			if !ok {
				return "", fmt.Errorf("--from-file %q is not NAME=FILE", pair)
			}
			text, err := readText(file)
			if err != nil {
				return "", fmt.Errorf("%s: %w", name, err)
			}
			pairs = append(pairs, name+"="+text)
		}
		for _, pair := range pairs {
			// JSON would put U+FFFD in place of the other bytes.
			if name, _, _ := strings.Cut(pair, "="); !utf8.ValidString(pair) {
				return "", fmt.Errorf("%s: the value is not UTF-8", name)
			}
		}
		return schema.Assign(k, pairs)
	}
}

func readText(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return string(data), err
}

func (a *app) enableCommand() *cobra.Command {
	// Restoring the default leaves no trace of a disable in an export.
	return a.patchCommand("enable PATH", "Enable an object again", `{"enabled":null}`)
}

func (a *app) disableCommand() *cobra.Command {
	return a.patchCommand("disable PATH", "Disable an object and all below it", `{"enabled":false}`)
}

func (a *app) patchCommand(use, short, patch string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: arguments(1, 1)}
	return a.editCommand(cmd, func(_ *client.Client, args []string) ([]*penstockv1.Edit, error) {
		return []*penstockv1.Edit{{Operation: penstockv1.Operation_OPERATION_SET, Path: args[0], Properties: patch}}, nil
	})
}

func (a *app) moveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "mv OLD NEW", Short: "Rename or move an object, which keeps its id and its backlog", Args: arguments(2, 2)}
	return a.editCommand(cmd, func(_ *client.Client, args []string) ([]*penstockv1.Edit, error) {
		return []*penstockv1.Edit{{Operation: penstockv1.Operation_OPERATION_MOVE, Path: args[0], NewPath: args[1]}}, nil
	})
}

func (a *app) removeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rm PATH", Short: "Remove an object and all below it, once what is queued there is delivered", Args: arguments(1, 1)}
	force := cmd.Flags().Bool("force", false, "remove it at once, and drop what is queued")
	return a.editCommand(cmd, func(_ *client.Client, args []string) ([]*penstockv1.Edit, error) {
		return []*penstockv1.Edit{{Operation: penstockv1.Operation_OPERATION_REMOVE, Path: args[0], Force: *force}}, nil
	})
}
