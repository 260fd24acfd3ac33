package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

// push is one run of ctl push.
type push struct {
	*app
	under    string
	retryFor time.Duration
	resume   string
	dryRun   bool
	options  pointfile.Options
}

func (a *app) pushCommand() *cobra.Command {
	p := &push{app: a}
	cmd := &cobra.Command{
		Use:   "push FILE|-",
		Short: "Push the points of a JSON Lines or CSV file",
		Long: `Push the points of a JSON Lines or CSV file, and exit 0 once all are accepted.

A file is checked to its end before anything is sent. A pipe is sent as it
comes, up to its first bad line.`,
		Example: `  ctl push readings.csv --under pump1 --timezone Europe/Berlin
  echo '{"item": "pump1/flow", "value": 12.5}' | ctl push -`,
		Args: arguments(1, 1),
		RunE: p.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&p.under, "under", "", "the `path` that item names start from, in place of the node's component")
	flags.DurationVar(&p.retryFor, "retry-for", 10*time.Second, "how long to keep trying while the node is unreachable or its journal is full")
	flags.StringVar(&p.resume, "resume", "", "go on with the push of a file that failed and printed this `session`")
	flags.BoolVar(&p.dryRun, "dry-run", false, "check the input and send nothing")
	addPointFileFlags(flags, &p.options)
	return cmd
}

// pushed is the result of a push.
type pushed struct {
	Points int  `json:"points"`
	Items  int  `json:"items"`
	DryRun bool `json:"dry_run"`
}

func (p *push) run(cmd *cobra.Command, args []string) error {
	name, input := "standard input", cmd.InOrStdin()
	if args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		name, input = args[0], file
	}
	source, err := openPoints(name, input, p.options)
	if err == nil {
		err = checkNames(source.names, p.under)
	}
	if err != nil {
		return fmt.Errorf("%w\nnothing was sent", err)
	}
	if p.dryRun {
		err = source.each(func(*vqt.Batch, []string) error { return nil })
	} else {
		err = p.send(cmd, source)
	}
	if err != nil {
		return err
	}
	for _, note := range source.reader.Notes() {
		report(cmd, name+": "+note)
	}
	result := pushed{source.points, len(source.reader.Names()), p.dryRun}
	return p.print(cmd, result, func(w io.Writer) {
		verb := "pushed"
		if p.dryRun {
			verb = "would push"
		}
		fmt.Fprintf(w, "%s %s of %s\n", verb, count(result.Points, "point"), count(result.Items, "item"))
	})
}

func (p *push) send(cmd *cobra.Command, source *pointSource) error {
	session, err := p.session(source)
	if err != nil {
		return err
	}
	c, err := p.dial()
	if err != nil {
		return err
	}
	defer c.Close()
	var told string
	stream := client.NewStream(cmd.Context(), c.Conn(), client.StreamOptions{
		Under: p.under, Session: session, RetryFor: p.retryFor,
		OnRetry: func(err error) {
			if reason := describe(err); reason != told {
				told = reason
				report(cmd, fmt.Sprintf("%s; retrying for up to %s", reason, p.retryFor))
			}
		},
	})

	// A read from a pipe cannot be interrupted, so if the stream fails while
	// the producer is silent, this goroutine ends only with the process.
	read := make(chan error, 1)
	go func() {
		read <- source.each(func(batch *vqt.Batch, newNames []string) error {
			_, err := stream.Send(&penstockv1.PushRequest{Columns: wire.Encode(batch, newNames)})
			return err
		})
	}()
	select {
	case err = <-read:
	case <-stream.Done():
	}
	if streamErr := stream.Close(); streamErr != nil {
		err = streamErr
	}
	if err == nil {
		return nil
	}
	_, accepted := stream.Accepted()
	progress := source.progress(accepted, err)
	if source.file != nil && (accepted > 0 || cutOff(err)) {
		progress += "\nto push only the rest, repeat the command with --resume " + session
	}
	return fmt.Errorf("%w\n%s", err, progress)
}

// session ends in a checksum of all that decides a file's requests. The node
// skips requests by number, so resuming with other ones would lose points.
func (p *push) session(source *pointSource) (string, error) {
	switch {
	case source.file == nil && p.resume != "":
		return "", errors.New("--resume needs a file, since a pipe is not split into the same requests twice")
	case source.file == nil:
		return rand.Text(), nil
	}
	sum, o := crc32.NewIEEE(), p.options
	fmt.Fprintln(sum, p.under, o.Zone, o.InOrder, o.DateOrder, o.Decimal)
	if _, err := io.Copy(sum, io.NewSectionReader(source.file, 0, source.file.Size())); err != nil {
		return "", err
	}
	suffix := fmt.Sprintf("-%08x", sum.Sum32())
	if p.resume != "" && !strings.HasSuffix(p.resume, suffix) {
		return "", errors.New("--resume needs the same file and flags as the push that printed the session")
	}
	return cmp.Or(p.resume, rand.Text()+suffix), nil
}
