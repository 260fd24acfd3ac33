package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"penstock/pkg/cli/resume"
	"penstock/pkg/pointfile"
	"penstock/pkg/program"
)

// push is one run of ctl push.
type push struct {
	*app
	under         string
	retryFor      time.Duration
	records       string
	resume, again bool
	dryRun        bool
	options       pointfile.Options
}

func (a *app) pushCommand() *cobra.Command {
	p := &push{app: a}
	cmd := &cobra.Command{
		Use:   "push FILE|-",
		Short: "Push the points of a JSON Lines, CSV or xlsx file",
		Long: `Push the points of a JSON Lines, CSV or xlsx file, and exit 0 once all are accepted.

A file is checked to its end before anything is sent. A pipe is sent as it
comes, up to its first bad line. After a failure, run it again, mended or not:
the points that were accepted are left out.`,
		Example: `  ctl push readings.csv --under pump1 --timezone Europe/Berlin
  echo '{"item": "pump1/flow", "value": 12.5}' | ctl push -`,
		Args: arguments(1, 1),
		RunE: p.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&p.under, "under", "", "the `path` that item names start from, in place of the node's component")
	flags.DurationVar(&p.retryFor, "retry-for", 10*time.Second, "how long to keep trying while the node is unreachable or its journal is full")
	flags.BoolVar(&p.resume, "resume", false, "leave out what a failed push had accepted even if the points have no times")
	flags.BoolVar(&p.again, "again", false, "push all points, even those that a failed push had accepted")
	flags.StringVar(&p.records, "records", "", "the `folder` for the records of what failed pushes had sent, in place of the user's cache")
	flags.BoolVar(&p.dryRun, "dry-run", false, "check the input and send nothing")
	p.options.AddFlags(flags)
	return cmd
}

// pushed is the result of a push.
type pushed struct {
	Points int `json:"points"`
	Items  int `json:"items"`
	// Skipped is how many more points the input has, which a failed push had accepted.
	Skipped int  `json:"skipped"`
	DryRun  bool `json:"dry_run"`
}

func (p *push) run(cmd *cobra.Command, args []string) error {
	if p.resume && p.again {
		return errors.New("pass --resume or --again, not both")
	}
	source, err := openPoints(cmd, args[0], p.options)
	if err == nil {
		defer source.close()
		if source.checked != nil {
			err = checkNames(source.checked.Names, p.under)
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nnothing was sent", err)
	}
	result := pushed{DryRun: p.dryRun}
	switch {
	case !p.dryRun:
		result, err = p.send(cmd, source)
	case source.checked != nil:
		result.Points = source.checked.Points
	default:
		err = source.each(func(part resume.Part) error {
			result.Points += part.Points.Len()
			return cmd.Context().Err()
		})
	}
	if err != nil {
		return err
	}
	names, notes := source.reader.Names(), source.reader.Notes()
	if source.checked != nil {
		names, notes = source.checked.Names, source.checked.Notes
	}
	for _, note := range notes {
		program.Report(cmd, source.name+": "+note)
	}
	result.Items = len(names)
	return p.print(cmd, result, result.write)
}

func (r pushed) write(w io.Writer) {
	verb, skipped := "pushed", ""
	if r.DryRun {
		verb = "would push"
	}
	if r.Skipped > 0 {
		skipped = fmt.Sprintf(", and left out %d that a failed push had accepted", r.Skipped)
	}
	fmt.Fprintf(w, "%s %s of %s%s\n", verb, count(r.Points, "point"), count(r.Items, "item"), skipped)
}
