package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/kind"
	"penstock/pkg/program"
	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) getCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "get PATH [NAME]",
		Short: "Show an object's properties, with their defaults, or one of them",
		Example: `  ctl get /System/Core/Plant1/ToKafka
  ctl get /System/Core/Plant1/ToKafka script
  ctl get /System/Core/Plant1 custom.tables.limits -o json`,
		Args: arguments(1, 2),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			o, err := fetchObject(cmd.Context(), c, args[0])
			if err != nil {
				return err
			}
			properties, err := effective(o)
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return a.printObject(cmd, o, properties)
			}
			value, err := property(o, properties, args[1])
			if err != nil {
				return err
			}
			return a.print(cmd, value, func(w io.Writer) { printValue(w, value) })
		}),
	}
}

func fetchObjects(ctx context.Context, c *client.Client, path string, recursive bool) (objects []*penstockv1.Object, err error) {
	responses, err := receiveAll(penstockv1.NewModelServiceClient(c.Conn()).List(ctx, &penstockv1.ListRequest{Path: path, Recursive: recursive}))
	for _, resp := range responses {
		objects = append(objects, resp.Objects...)
	}
	if err == nil && len(objects) == 0 {
		err = fmt.Errorf("there is no object at %s", path)
	}
	return objects, err
}

func fetchObject(ctx context.Context, c *client.Client, path string) (*penstockv1.Object, error) {
	objects, err := fetchObjects(ctx, c, path, false)
	if err != nil {
		return nil, err
	}
	return objects[0], nil
}

// effective gives an object's properties with their defaults.
func effective(o *penstockv1.Object) (map[string]any, error) {
	text, err := schema.Effective(kind.Name(o.Kind), o.Properties)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Path, err)
	}
	return decodeProperties(text)
}

// decodeProperties keeps every digit of a number.
func decodeProperties(text string) (properties map[string]any, err error) {
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(text, schema.None)))
	decoder.UseNumber()
	err = decoder.Decode(&properties)
	return properties, err
}

// property gives the value with a dotted name, which is nil if it is declared but not set.
func property(o *penstockv1.Object, properties map[string]any, name string) (any, error) {
	values := map[string]any{}
	for _, p := range schema.Explain(kind.Name(o.Kind)) {
		values[p.Name] = nil
	}
	walk("", properties, func(name string, value any) { values[name] = value })
	value, ok := values[name]
	if !ok {
		nearest := schema.Nearest(name, slices.Sorted(maps.Keys(values)))
		return nil, fmt.Errorf("%s has no property %q; the nearest is %s", o.Path, name, nearest)
	}
	return value, nil
}

// walk visits each section, then its members, in order of name.
func walk(prefix string, section map[string]any, visit func(name string, value any)) {
	for _, key := range slices.Sorted(maps.Keys(section)) {
		visit(prefix+key, section[key])
		if inner, ok := section[key].(map[string]any); ok {
			walk(prefix+key+".", inner, visit)
		}
	}
}

// printObject gives JSON the shape of an entry in a model file.
func (a *app) printObject(cmd *cobra.Command, o *penstockv1.Object, properties map[string]any) error {
	entry := map[string]any{"id": o.Id, "path": o.Path, "kind": o.Kind, "revision": o.Revision, "removing": o.Removing}
	if maps.Copy(entry, properties); o.ConfinedTo != "" {
		entry["confined_to"] = o.ConfinedTo
	}
	return a.print(cmd, entry, func(w io.Writer) {
		t := newTable(w)
		t.row("path", o.Path)
		t.row("kind", o.Kind)
		t.row("id", strconv.FormatUint(o.Id, 10))
		t.row("revision", o.Revision)
		if o.Removing {
			t.row("removing", "true")
		}
		if o.ConfinedTo != "" {
			t.row("confined_to", o.ConfinedTo)
		}
		addMembers(t, properties)
		t.flush()
	})
}

func addMembers(t table, section map[string]any) {
	walk("", section, func(name string, value any) {
		if inner, _ := value.(map[string]any); len(inner) == 0 {
			t.row(name, cell(value))
		}
	})
}

func printValue(w io.Writer, value any) {
	t := newTable(w)
	defer t.flush()
	switch value := value.(type) {
	case nil:
	case string:
		fmt.Fprintln(w, program.PrintableLines(strings.TrimSuffix(strings.ReplaceAll(value, "\r\n", "\n"), "\n")))
	case map[string]any:
		addMembers(t, value)
	case []any:
		addRows(t, value)
	default:
		t.row(cell(value))
	}
}

// addRows shows a list of rows under their columns, and any other list one element a line.
func addRows(t table, list []any) {
	all := map[string]any{}
	for _, element := range list {
		row, _ := element.(map[string]any)
		maps.Copy(all, row)
	}
	columns := slices.Sorted(maps.Keys(all))
	if len(columns) > 0 {
		t.row(columns...)
	}
	for _, element := range list {
		if row, ok := element.(map[string]any); ok {
			t.row(mapped(columns, func(column string) string { return cell(row[column]) })...)
		} else {
			t.row(cell(element))
		}
	}
}

// cell puts a value on one line, as set would take it unless it has several.
func cell(value any) string {
	if text, ok := value.(string); ok && !strings.Contains(strings.TrimSuffix(text, "\n"), "\n") || value == nil {
		return text
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // what came from JSON goes back into it
	return brief(json.RawMessage(strings.TrimSpace(text.String())))
}
