package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"text/tabwriter"
)

// entry is a workload in the JSON file. Its first verdict stands at the top.
type entry struct {
	// Workload is a number, or a variant's name.
	Workload any `json:"workload"`
	verdict
	Further []verdict `json:"further,omitempty"`
	outcome
}

func writeJSON(file string, outcomes []outcome) error {
	entries := make([]entry, len(outcomes))
	for i, o := range outcomes {
		entries[i] = entry{Workload: o.ID, outcome: o}
		if number, err := strconv.Atoi(cmp.Or(o.partOf, o.ID)); err == nil {
			entries[i].Workload = number
		}
		if len(o.verdicts) > 0 {
			entries[i].verdict, entries[i].Further = o.verdicts[0], o.verdicts[1:]
		}
	}
	content, err := json.MarshalIndent(entries, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(content, '\n'), 0o644)
}

func printTable(outcomes []outcome) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tOURS\tBESIDE IT\tRATIO\tTARGET\tFIGURE")
	for _, o := range outcomes {
		if o.Error != "" {
			fmt.Fprintf(table, "%s\tFAILED\t\t\t\t\n", o.ID)
		}
		for _, v := range o.verdicts {
			peer, ratio := "", ""
			if v.Against != "" {
				peer, ratio = short(v.Baseline)+" "+v.Against, short(v.Ratio)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", o.ID, short(v.Ours), peer, ratio, v.judgement(), v.Unit)
		}
	}
	return table.Flush()
}
