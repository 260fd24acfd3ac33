package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// outcome is what a workload measured.
type outcome struct {
	ID       string       `json:"id"`
	Title    string       `json:"title"`
	Sides    []sideResult `json:"sides"`
	Verdicts []verdict    `json:"targets"`
	Error    string       `json:"error,omitempty"`
}

type sideResult struct {
	Name   string    `json:"name"`
	Median figures   `json:"median"`
	Runs   []figures `json:"runs"`
}

type verdict struct {
	target
	Value   float64 `json:"value"`
	Against string  `json:"against,omitempty"`
	Met     bool    `json:"met"`
}

func (s sideResult) values(figure string) (values []float64) {
	for _, run := range s.Runs {
		values = append(values, run[figure])
	}
	return values
}

// conclude takes the medians, and holds them against the targets that it has the figures for.
func (o *outcome) conclude(targets []target) {
	for i := range o.Sides {
		s := &o.Sides[i]
		s.Median = figures{}
		for figure := range s.Runs[0] {
			s.Median[figure] = quantile(s.values(figure), 0.5)
		}
	}
	for _, t := range targets {
		value, known := o.Sides[0].Median[t.Figure]
		if !known || t.Ratio && len(o.Sides) == 1 {
			continue
		}
		v := verdict{target: t, Value: value}
		if t.Ratio {
			best := o.Sides[1]
			for _, s := range o.Sides[2:] {
				if higher := s.Median[t.Figure] > best.Median[t.Figure]; higher == (t.AtMost == 0) {
					best = s
				}
			}
			v.Value, v.Against = value/best.Median[t.Figure], best.Name
		}
		v.Met = v.Value >= t.AtLeast && (t.AtMost == 0 || v.Value <= t.AtMost)
		o.Verdicts = append(o.Verdicts, v)
	}
}

func (o *outcome) print() {
	if o.Error != "" {
		fmt.Printf("  FAILED: %s\n\n", o.Error)
		return
	}
	for _, s := range o.Sides {
		var headline, usage []string
		for _, figure := range slices.Sorted(maps.Keys(s.Median)) {
			if process, ok := strings.CutSuffix(figure, cpuSeconds); ok {
				text := fmt.Sprintf("%s %.2f s", process, s.Median[figure])
				if peak, ok := s.Median[process+peakMiB]; ok {
					text += fmt.Sprintf(" %.0f MiB", peak)
				}
				usage = append(usage, text)
			} else if !strings.HasSuffix(figure, peakMiB) {
				values := s.values(figure)
				headline = append(headline, fmt.Sprintf("%s %s (%s to %s)",
					short(s.Median[figure]), figure, short(slices.Min(values)), short(slices.Max(values))))
			}
		}
		const lineFigures = 4
		between := ", "
		if len(headline) > lineFigures {
			between = fmt.Sprintf("\n  %20s ", "")
		}
		fmt.Printf("  %-20s %s\n  %20s %s\n", s.Name, strings.Join(headline, between), "", strings.Join(usage, ", "))
	}
	for _, v := range o.Verdicts {
		fmt.Printf("  => %s\n", v)
	}
	fmt.Println()
}

func (v verdict) String() string {
	text := v.Figure + ": " + short(v.Value)
	if v.Ratio {
		text += " × " + v.Against
	}
	switch {
	case v.AtLeast > 0:
		text += fmt.Sprintf("; target ≥ %g", v.AtLeast)
	case v.AtMost > 0:
		text += fmt.Sprintf("; target ≤ %g", v.AtMost)
	default:
		return text
	}
	if v.Met {
		return text + ": met"
	}
	return text + ": MISSED"
}

func short(f float64) string {
	switch {
	case f >= 999_500_000:
		return fmt.Sprintf("%.3gG", f/1e9)
	case f >= 999_500:
		return fmt.Sprintf("%.3gM", f/1e6)
	case f >= 999.5:
		return fmt.Sprintf("%.3gk", f/1e3)
	}
	return fmt.Sprintf("%.3g", f)
}
