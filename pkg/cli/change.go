package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/client"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

// changed is the result of a change.
type changed struct {
	DryRun      bool         `json:"dry_run"`
	Differences []difference `json:"differences"`
	Notes       []string     `json:"notes"`
}

type difference struct {
	Action     string               `json:"action"`
	Path       string               `json:"path"`
	Kind       string               `json:"kind"`
	OldPath    string               `json:"old_path,omitempty"`
	Name       string               `json:"name,omitempty"`
	Properties []propertyDifference `json:"properties"`
}

// propertyDifference has no value where the property is not set.
type propertyDifference struct {
	Name string          `json:"name"`
	Old  json.RawMessage `json:"old,omitempty"`
	New  json.RawMessage `json:"new,omitempty"`
}

// change applies all the edits or none, however many requests they take. The first has all else.
func change(ctx context.Context, c *client.Client, first *penstockv1.ChangeRequest, edits []*penstockv1.Edit) (changed, error) {
	dryRun := first.DryRun
	stream, err := penstockv1.NewModelServiceClient(c.Conn()).Change(ctx)
	if err == nil {
		err = stream.Send(first)
	}
	for err == nil && len(edits) > 0 {
		n := 0
		for size := 0; n < len(edits) && size < requestSize; n++ {
			size += proto.Size(edits[n])
		}
		err = stream.Send(&penstockv1.ChangeRequest{Edits: edits[:n], DryRun: dryRun})
		edits = edits[n:]
	}
	if err == nil {
		err = stream.CloseSend()
	}
	// EOF means that the node has refused already, and its answer says why.
	if err != nil && !errors.Is(err, io.EOF) {
		return changed{}, err
	}
	result := changed{DryRun: dryRun, Differences: []difference{}, Notes: []string{}}
	err = drain(stream, nil, func(resp *penstockv1.ChangeResponse) error {
		result.Differences = append(result.Differences, mapped(resp.Differences, differenceOf)...)
		result.Notes = append(result.Notes, resp.Notes...)
		return nil
	})
	return result, err
}

func differenceOf(d *penstockv1.Difference) difference {
	return difference{d.Action, d.Path, d.Kind, d.OldPath, d.Name, mapped(d.Properties, func(p *penstockv1.PropertyDifference) propertyDifference {
		return propertyDifference{p.Name, json.RawMessage(p.Old), json.RawMessage(p.New)}
	})}
}

func (d difference) headline() string {
	subject := d.Path
	if d.OldPath != "" {
		subject = d.OldPath + " to " + d.Path
	} else if d.Name != "" {
		subject = d.Name + " of " + d.Path
	}
	return d.Action + " " + d.Kind + " " + subject
}

func printDifferences(w io.Writer, differences []difference) {
	for _, d := range differences {
		fmt.Fprintln(w, program.Printable(d.headline()))
		for _, p := range d.Properties {
			for _, line := range p.lines() {
				fmt.Fprintln(w, "  "+program.PrintableLines(line))
			}
		}
	}
}

func printChange(w io.Writer, result changed) {
	printDifferences(w, result.Differences)
	switch {
	case len(result.Differences) == 0:
		fmt.Fprintln(w, "no difference")
	case result.DryRun:
		fmt.Fprintln(w, "dry run: nothing was changed")
	}
}

// lines show a text of several lines, such as a script, from its first changed
// line to its last.
func (p propertyDifference) lines() []string {
	name := program.Printable(p.Name)
	if len(p.Old) == 0 {
		return []string{name + ": " + brief(p.New)}
	}
	old, now := textLines(p.Old), textLines(p.New)
	if len(old) == 0 || len(now) == 0 || len(old)+len(now) == 2 {
		return []string{name + ": " + brief(p.Old) + " -> " + brief(p.New)}
	}
	first := 1
	for ; len(old) > 0 && len(now) > 0 && old[0] == now[0]; first++ {
		old, now = old[1:], now[1:]
	}
	for len(old) > 0 && len(now) > 0 && old[len(old)-1] == now[len(now)-1] {
		old, now = old[:len(old)-1], now[:len(now)-1]
	}
	lines := []string{fmt.Sprintf("%s, from line %d:", name, first)}
	for _, line := range old {
		lines = append(lines, "  - "+strings.TrimSuffix(line, "\n"))
	}
	for _, line := range now {
		lines = append(lines, "  + "+strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// textLines gives a JSON string's lines with their ends, and none for another value.
func textLines(value json.RawMessage) (lines []string) {
	var text string
	if json.Unmarshal(value, &text) == nil {
		for line := range strings.Lines(text) {
			lines = append(lines, line)
		}
	}
	return lines
}

// brief puts a JSON value on one line.
func brief(value json.RawMessage) string {
	if len(value) == 0 {
		return "(default)"
	} else if !bytes.Contains(value, []byte(`\n`)) {
		return string(value)
	} else if lines := textLines(value); len(lines) > 1 {
		return "(" + count(len(lines), "line") + ")"
	}
	return string(value)
}
