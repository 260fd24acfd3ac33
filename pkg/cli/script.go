package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"penstock/pkg/buffer/scripttest"
	"penstock/pkg/cli/resume"
	"penstock/pkg/model/modelfile"
	"penstock/pkg/pointfile"
	"penstock/pkg/program"
)

func (a *app) scriptCommand() *cobra.Command {
	return parent("script", "Try out buffer scripts", scriptTestCommand())
}

// scriptTest is one run of ctl script test.
type scriptTest struct {
	scripttest.Options
	model, points, expect string
	update                bool
	reading               pointfile.Options
}

func scriptTestCommand() *cobra.Command {
	s := &scriptTest{}
	cmd := &cobra.Command{
		Use:   "test SCRIPT",
		Short: "Run a script on a file of points, with no node and no broker",
		Long: `Run a buffer's script on a file of points, with no node and no broker.

Standard output shows, as text, what the script prints, sends, writes and
acknowledges. Points are offered again for as long as each call acknowledges some.`,
		Example: `  ctl script test filter.lua --points sample.csv
  ctl script test filter.lua --points sample.csv --expect filter.txt --update
  ctl script test filter.lua --points sample.csv --expect filter.txt`,
		Args: arguments(1, 1),
		RunE: s.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&s.points, "points", "", "a `file` of points as for ctl push, or - for standard input; without it the script gets one empty call")
	flags.StringVar(&s.Under, "under", "", "the `path` that item names start from, in place of the buffer's component")
	flags.StringVar(&s.model, "model", "", "a model `file` with the objects that the script sees")
	flags.StringVar(&s.Buffer, "buffer", "", "the `path` of the buffer that the script runs as")
	flags.Func("call-items", "give a call at most this `number` of points", func(text string) (err error) {
		s.CallItems, err = atLeast(1, text)
		return err
	})
	flags.BoolVar(&s.Restart, "restart", false, "start the script afresh for each call, so that only iter.state survives")
	flags.BoolVar(&s.Idle, "idle", false, "end with an empty call, as when the latency passes")
	flags.Func("sink-fails-after", "let the sink confirm this `number` of messages, then fail", func(text string) error {
		n, err := atLeast(0, text)
		s.SinkFailsAfter = &n
		return err
	})
	flags.Func("now", "stop the clock at this `time`, such as 2026-03-01T08:00:00Z", func(text string) (err error) {
		if s.Now, err = time.Parse(time.RFC3339, text); err != nil {
			return errors.New("write a time such as 2026-03-01T08:00:00Z")
		}
		s.reading.Now = func() time.Time { return s.Now }
		return nil
	})
	flags.StringVar(&s.expect, "expect", "", "fail if the output differs from this `file`")
	flags.BoolVar(&s.update, "update", false, "write the file of --expect")
	s.reading.AddFlags(flags)
	return cmd
}

func atLeast(least int, text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		return 0, fmt.Errorf("write a whole number, at least %d", least)
	}
	return n, nil
}

func (s *scriptTest) run(cmd *cobra.Command, args []string) error {
	if s.update && s.expect == "" {
		return errors.New("--update needs --expect, which names the file to write")
	}
	source, err := readText(args[0])
	if err != nil {
		return err
	}
	if !utf8.ValidString(source) { // which no node would take
		return fmt.Errorf("%s: the text is not UTF-8: save the file as UTF-8", args[0])
	}
	if err := errors.Join(s.readModel(), s.readPoints(cmd)); err != nil {
		return err
	}
	var transcript strings.Builder
	out := cmd.OutOrStdout()
	if s.expect != "" {
		out = io.MultiWriter(out, &transcript)
	}
	summary, err := scripttest.Run(cmd.Context(), source, s.Options, out)
	if summary.Calls > 0 && s.points != "" {
		program.Report(cmd, fmt.Sprintf("%d of %s acknowledged in %s; %d sent, %d written, %d set aside", summary.Acked,
			count(summary.Points, "point"), count(summary.Calls, "call"), summary.Sent, summary.Written, summary.SetAside))
	}
	// A failure is part of the transcript, so a test may expect it.
	if _, failed := errors.AsType[scripttest.Failure](err); s.expect == "" || err != nil && !failed || cmd.Context().Err() != nil {
		return err
	}
	return s.compare(transcript.String())
}

func (s *scriptTest) readModel() error {
	if s.model == "" {
		return nil
	}
	file, err := os.Open(s.model)
	if err != nil {
		return err
	}
	defer file.Close()
	s.Model, err = readTagsOrModel(file, s.model, modelfile.TagOptions{Under: s.Under})
	return err
}

func (s *scriptTest) readPoints(cmd *cobra.Command) error {
	if s.points == "" {
		return nil
	}
	source, err := openPoints(cmd, s.points, s.reading)
	if err != nil {
		return err
	}
	defer source.close()
	return source.each(func(part resume.Part) error {
		s.Points.Extend(part.Points)
		s.Names = part.Names
		return nil
	})
}

func (s *scriptTest) compare(transcript string) error {
	if s.update {
		return os.WriteFile(s.expect, []byte(transcript), 0o644)
	}
	expected, err := readText(s.expect)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w: add --update to write it", err)
	} else if err != nil {
		return err
	}
	if err := scripttest.Compare(expected, transcript); err != nil {
		return fmt.Errorf("%s: %w", s.expect, err)
	}
	return nil
}
