package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"penstock/pkg/kind"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

const csvFormat format = "csv"

// historyFlags are those of ctl history.
type historyFlags struct {
	from, to, archive string
	zone              *time.Location
	interval          time.Duration
	intervals         uint32
	limit             uint
	bounds            bool
}

func (a *app) historyCommand() *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history PATH",
		Short: "Show an item's archived points, or their figures for each interval",
		Long: "A time is spelled as in a file for push, such as 2026-03-01T08:00:00Z or epoch milliseconds, or else as now, or as 90m or 30d for that long ago.\n" +
			"With neither --from nor --to, it shows all that the archive has. Push reads the points' CSV back.",
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			span, err := f.span(args[0], time.Now())
			if err != nil {
				return err
			}
			c, err := a.dial()
			if err != nil {
				return err
			}
			defer c.Close()
			history := penstockv1.NewHistoryServiceClient(c.Conn())
			if cmd.Flags().Changed("interval") || cmd.Flags().Changed("intervals") {
				req := &penstockv1.AggregateRequest{Span: span, IntervalNs: int64(f.interval), Intervals: f.intervals}
				if f.zone != nil {
					req.Timezone = f.zone.String()
				}
				return a.showIntervals(cmd, history, req)
			}
			return a.showHistory(cmd, history, &penstockv1.RawRequest{Span: span, Bounds: f.bounds, Columns: true}, f.limit)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "the first `time` to include")
	flags.StringVar(&f.to, "to", "", "the first `time` to leave out")
	flags.Func("timezone", "the `zone` of times that give none and of intervals of days, such as UTC, Europe/Berlin or +01:00", func(name string) (err error) {
		f.zone, err = pointfile.ParseZone(name)
		return err
	})
	flags.StringVar(&f.archive, "archive", "", "read the archive at this `path`, in place of the nearest in the item's set")
	flags.Func("interval", "show min, max, mean, first, last and count for each interval of this `length`, such as 15m or 1d", func(text string) (err error) {
		f.interval, err = kind.ParseDuration(text)
		return err
	})
	flags.Uint32Var(&f.intervals, "intervals", 0, "the same, for this many intervals")
	flags.UintVarP(&f.limit, "count", "n", 0, "stop after this many points")
	flags.BoolVar(&f.bounds, "bounds", false, "add the points just before and after the span")
	flags.VarP(oneOf(&a.output, tableFormat, jsonFormat, yamlFormat, csvFormat), "output", "o", "the form of the output")
	cmd.MarkFlagsMutuallyExclusive("interval", "intervals", "count")
	cmd.MarkFlagsMutuallyExclusive("interval", "intervals", "bounds")
	return cmd
}

func (f *historyFlags) span(path string, now time.Time) (*penstockv1.Span, error) {
	parse := func(flag, text string) (*int64, error) {
		ago, notAgo := kind.ParseDuration(strings.TrimPrefix(text, "-"))
		switch {
		case text == "":
			return nil, nil
		case text == "0":
			return new(int64(0)), nil
		case text == "now", notAgo == nil:
			return new(now.Add(-ago).UnixNano()), nil
		}
		ns, err := pointfile.ParseTime(text, f.zone)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
		return &ns, nil
	}
	from, fromErr := parse("from", f.from)
	to, toErr := parse("to", f.to)
	return &penstockv1.Span{Path: path, FromNs: from, ToNs: to, Archive: f.archive}, errors.Join(fromErr, toErr)
}

// showHistory writes a page at a time, each within --timeout. After a failure, the JSON array is left open.
func (a *app) showHistory(cmd *cobra.Command, history penstockv1.HistoryServiceClient, req *penstockv1.RawRequest, limit uint) error {
	const pagePoints = 50_000
	left := cmp.Or(limit, math.MaxUint)
	var out bytes.Buffer
	for shown := 0; ; {
		req.Limit = uint32(min(left, pagePoints))
		ctx, cancel := context.WithTimeout(cmd.Context(), a.timeout)
		page, err := history.Raw(ctx, req)
		if cancel(); err != nil {
			return err
		}
		points, err := wire.FromPage(page.Columns)
		if err != nil {
			return err
		}
		points = points.Slice(0, int(min(uint(points.Len()), left)))
		left -= uint(points.Len())
		last := page.NextPage == "" || left == 0
		if err := a.writePage(&out, page.Path, points, shown == 0, last); err != nil {
			return err
		}
		if _, err := out.WriteTo(cmd.OutOrStdout()); err != nil || last {
			return err
		}
		req.Page, shown = page.NextPage, shown+points.Len()
	}
}

func (a *app) writePage(out *bytes.Buffer, item string, points *vqt.Batch, first, last bool) error {
	t := newTable(out)
	if first && a.output == tableFormat {
		t.row("TIME", "VALUE", "TYPE", "QUALITY")
	} else if first {
		out.WriteString(map[format]string{csvFormat: pointfile.CSVHeader, jsonFormat: "["}[a.output])
	}
	list := []json.RawMessage{}
	for i := range points.Len() {
		switch p := points.At(i); a.output {
		case tableFormat:
			cells := pointCells(item, p)
			t.row(cells[0], cells[2], cells[3], cells[4])
		case csvFormat:
			out.Write(pointfile.AppendCSV(out.AvailableBuffer(), item, p))
		case yamlFormat:
			list = append(list, pointfile.AppendJSON(nil, item, p))
		case jsonFormat:
			if !first || i > 0 {
				out.WriteByte(',')
			}
			out.Write(pointfile.AppendJSON(append(out.AvailableBuffer(), "\n  "...), item, p))
		}
	}
	switch t.flush(); {
	case a.output == yamlFormat && (first || len(list) > 0):
		return writeYAML(out, list)
	case a.output == jsonFormat && last:
		out.WriteString("\n]\n")
	}
	return nil
}

// intervalJSON has null for a figure that no point gives.
type intervalJSON struct {
	Time      string          `json:"time"`
	Count     uint64          `json:"count"`
	Min       json.RawMessage `json:"min"`
	Max       json.RawMessage `json:"max"`
	Mean      json.RawMessage `json:"mean"`
	First     json.RawMessage `json:"first"`
	Last      json.RawMessage `json:"last"`
	Uncertain uint64          `json:"uncertain"`
	Bad       uint64          `json:"bad"`
}

// figuresOf gives min, max, mean, first and last.
func figuresOf(in *penstockv1.Interval) (figures [5]vqt.Value, err error) {
	for i, row := range []*penstockv1.Point{in.Min, in.Max, nil, in.First, in.Last} {
		if row != nil && err == nil {
			var p vqt.Point
			p, err = wire.FromPoint(row)
			figures[i] = p.Value
		}
	}
	if in.Mean != nil {
		figures[2] = vqt.FloatValue(*in.Mean)
	}
	return figures, err
}

func (a *app) showIntervals(cmd *cobra.Command, history penstockv1.HistoryServiceClient, req *penstockv1.AggregateRequest) error {
	const header = "time,count,min,max,mean,first,last,uncertain,bad"
	ctx, cancel := context.WithTimeout(cmd.Context(), a.timeout)
	defer cancel()
	resp, err := history.Aggregate(ctx, req)
	if err != nil {
		return err
	}
	list, rows := []intervalJSON{}, [][]string{}
	for _, in := range resp.Intervals {
		figures, err := figuresOf(in)
		if err != nil {
			return err
		}
		start := string(vqt.AppendTime(nil, in.StartNs))
		row := []string{start, strconv.FormatUint(in.Count, 10)}
		var texts [len(figures)]json.RawMessage
		for i, v := range figures {
			cell := vqt.AppendJSON(nil, v)
			if texts[i] = cell; a.output == csvFormat {
				cell, _ = pointfile.AppendCSVValue(nil, v)
			} else if v.Type == vqt.Null {
				cell = []byte("-")
			}
			row = append(row, string(cell))
		}
		rows = append(rows, append(row, strconv.FormatUint(in.Uncertain, 10), strconv.FormatUint(in.Bad, 10)))
		list = append(list, intervalJSON{start, in.Count, texts[0], texts[1], texts[2], texts[3], texts[4], in.Uncertain, in.Bad})
	}
	if a.output == csvFormat {
		lines := []string{header}
		for _, row := range rows {
			lines = append(lines, strings.Join(row, ","))
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), strings.Join(lines, "\n"))
		return err
	}
	return a.print(cmd, list, func(w io.Writer) {
		t := newTable(w, strings.Split(strings.ToUpper(header), ",")...)
		for _, row := range rows {
			t.row(row...)
		}
		t.flush()
	})
}
