package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/program"
)

type format string

const (
	tableFormat format = "table"
	jsonFormat  format = "json"
	yamlFormat  format = "yaml"
)

// print writes a result: as forPeople does, or value's JSON form in JSON or YAML.
func (a *app) print(cmd *cobra.Command, value any, forPeople func(io.Writer)) error {
	var out bytes.Buffer
	var err error
	switch a.output {
	case tableFormat:
		forPeople(&out)
	case jsonFormat:
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(value)
	case yamlFormat:
		err = writeYAML(&out, value)
	}
	if err == nil {
		_, err = out.WriteTo(cmd.OutOrStdout())
	}
	return err
}

// table aligns columns. Its cells cannot break the layout or steer the terminal.
type table struct{ out *tabwriter.Writer }

func newTable(w io.Writer, headings ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t table) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	line := make([]string, len(cells))
	for i, cell := range cells {
		line[i] = program.Printable(cell)
	}
	fmt.Fprintln(t.out, strings.Join(line, "\t"))
}

func (t table) flush() { _ = t.out.Flush() }

// count gives "1 point" or "1500 points".
func count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// timeOf is nil for a missing time, which JSON shows as null.
func timeOf(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}

func timeText(t *timestamppb.Timestamp) string {
	if t == nil {
		return "-"
	}
	return t.AsTime().Format(time.RFC3339)
}
