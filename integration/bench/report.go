package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// outcome is what a workload measured.
type outcome struct {
	ID    string       `json:"name"`
	Title string       `json:"title"`
	Sides []sideResult `json:"sides"`
	Error string       `json:"error,omitempty"`

	partOf   string
	verdicts []verdict
}

type sideResult struct {
	Name   string    `json:"name"`
	Median figures   `json:"median"`
	Runs   []figures `json:"runs"`
}

// verdict holds a figure against the best other side, or where the target is no ratio against its bound.
type verdict struct {
	Ours     float64 `json:"ours"`
	Baseline float64 `json:"baseline"`
	Ratio    float64 `json:"ratio"`
	Unit     string  `json:"unit"`
	Against  string  `json:"against,omitempty"`
	AtLeast  float64 `json:"at_least,omitempty"`
	AtMost   float64 `json:"at_most,omitempty"`
	Met      bool    `json:"met"`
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
	if _, timed := o.Sides[0].Median[rate]; timed && len(targets) == 0 {
		targets = []target{{Figure: rate}}
	}
	for _, t := range targets {
		value, known := o.Sides[0].Median[t.Figure]
		if !known {
			continue
		}
		v := verdict{Ours: value, Unit: t.Figure}
		if !t.Ratio || len(o.Sides) > 1 {
			v.AtLeast, v.AtMost, v.Baseline = t.AtLeast, t.AtMost, cmp.Or(t.AtLeast, t.AtMost)
		}
		if t.Ratio && len(o.Sides) > 1 {
			best := o.Sides[1]
			for _, s := range o.Sides[2:] {
				if higher := s.Median[t.Figure] > best.Median[t.Figure]; higher == (t.AtMost == 0) {
					best = s
				}
			}
			v.Baseline, v.Against = best.Median[t.Figure], best.Name
			value /= v.Baseline
		}
		if v.Baseline != 0 {
			v.Ratio = v.Ours / v.Baseline
		}
		v.Met = value >= v.AtLeast && (v.AtMost == 0 || value <= v.AtMost)
		o.verdicts = append(o.verdicts, v)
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
	fmt.Println()
}

func (v verdict) judgement() string {
	bound := fmt.Sprintf("≥ %g", v.AtLeast)
	if v.AtMost > 0 {
		bound = fmt.Sprintf("≤ %g", v.AtMost)
	} else if v.AtLeast == 0 {
		return ""
	}
	if v.Met {
		return bound + " met"
	}
	return bound + " MISSED"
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
