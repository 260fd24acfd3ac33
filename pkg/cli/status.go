package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"penstock/pkg/client"
	"penstock/pkg/link"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) statusCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "status [PATH]",
		Short: "Show the state and ledger of a store, source or component, or of all below a path",
		Args:  arguments(0, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			path := optional(args, "")
			resp, err := penstockv1.NewStatusServiceClient(c.Conn()).Status(cmd.Context(), &penstockv1.StatusRequest{Path: path})
			if err != nil {
				return err
			}
			objects := resp.Objects
			if len(objects) == 1 && (objects[0].Path == path || objects[0].Path+"/" == path) {
				return a.print(cmd, statusOf(objects[0]), func(w io.Writer) { printDetails(w, objects[0]) })
			}
			return a.print(cmd, mapped(objects, statusOf), func(w io.Writer) { printFleet(w, objects, all) })
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "give each object a row, however many there are")
	return cmd
}

// printStatus writes a table with each object's state and ledger, then their
// errors and warnings.
func printStatus(w io.Writer, objects []*penstockv1.ObjectStatus) {
	t := newTable(w, append([]string{"PATH", "KIND", "STATE"}, ledgerHeadings()...)...)
	for _, o := range objects {
		t.row(append([]string{o.Path, o.Kind, o.State}, ledgerCells(o.Ledger, o.Stale)...)...)
	}
	t.flush()
	told := map[string]bool{} // all behind a broken link name it, and once is enough
	for _, o := range objects {
		if o.LastError != "" {
			label := "error"
			if o.State != "bad" {
				label = "earlier error"
			}
			fmt.Fprintf(w, "%s: %s: %s\n", program.Printable(o.Path), label, program.PrintableLines(o.LastError))
		}
		for _, warning := range warningsOf(o) {
			if !told[warning] {
				fmt.Fprintf(w, "%s: warning: %s\n", program.Printable(o.Path), program.PrintableLines(warning))
			}
			told[warning] = strings.Contains(warning, outOfReach)
		}
	}
}

func ledgerHeadings() []string {
	return []string{"ACCEPTED", "DELIVERED", "QUEUED", "FILTERED", "SET ASIDE", "DROPPED"}
}

// ledgerCells never shows an unknown figure as zero.
func ledgerCells(l *penstockv1.Ledger, stale bool) []string {
	var cells []string
	for _, n := range []uint64{l.GetAccepted(), l.GetDelivered(), l.GetQueued(), l.GetFiltered(), l.GetSetAside(), l.GetDropped()} {
		switch {
		case l != nil:
			cells = append(cells, strconv.FormatUint(n, 10))
		case stale:
			cells = append(cells, "?")
		default:
			cells = append(cells, "-")
		}
	}
	if stale {
		cells = append(cells, "(stale)")
	}
	return cells
}

func printDetails(w io.Writer, o *penstockv1.ObjectStatus) {
	printStatus(w, []*penstockv1.ObjectStatus{o})
	var facts strings.Builder
	t := newTable(&facts)
	if o.LastExecutionTime != nil {
		t.row("Last run:", timeText(o.LastExecutionTime))
	}
	if i := o.Input; i != nil {
		t.row("Received:", fmt.Sprintf("%d: %d accepted (%s), %d skipped, %d set aside", i.Received, i.Accepted, count(i.Points, "point"), i.Skipped, i.SetAside))
	}
	if k := o.Input.GetKafka(); k != nil {
		lag := "unknown"
		if k.Lag != nil {
			lag = fmt.Sprint(*k.Lag)
		}
		t.row("Kafka:", fmt.Sprintf("partitions %v, lag %s, %s, %d missed", k.Partitions, lag, count(k.Tombstones, "tombstone"), k.Missed))
	}
	printBroker(t, o.Broker)
	if o.ScriptErrorCount > 0 {
		t.row("Errors:", fmt.Sprintf("%d, the latest at %s", o.ScriptErrorCount, timeText(o.ScriptErrorTime)))
	}
	for _, n := range o.Nodes {
		role := n.Role
		if n.Leader {
			role += ", leader"
		}
		t.row("Node:", fmt.Sprintf("%s (%s)", n.Address, role), versionText(n))
	}
	if j := o.Journal; j != nil {
		t.row("Journal:", fmt.Sprintf("%s of %s, in %s", humanize.IBytes(j.Bytes), humanize.IBytes(j.MaxBytes), count(j.Segments, "segment")))
		if j.TrimmedBytes > 0 {
			t.row("Trimmed at start:", count(j.TrimmedBytes, "byte")+" of an unfinished write")
		}
		if j.TimeUntilFull != nil {
			t.row("Full in:", durationText(j.TimeUntilFull))
		}
		if j.TimeUntilDrained != nil && o.Ledger.GetQueued() > 0 {
			t.row("Drained in:", durationText(j.TimeUntilDrained))
		}
	}
	if t.flush(); facts.Len() > 0 {
		fmt.Fprint(w, "\n", facts.String())
	}
	if printRoutes(w, o.Routes); len(o.Flows) > 0 {
		fmt.Fprintln(w)
		printFlows(w, o.Flows)
	}
}

func versionText(n *penstockv1.NodeStatus) string {
	if n.Version == "" {
		return "?"
	}
	return fmt.Sprintf("%s, protocol %s", n.Version, link.Protocols{Oldest: n.OldestProtocol, Newest: n.NewestProtocol})
}

func printFlows(w io.Writer, flows []*penstockv1.FlowStatus) {
	t := newTable(w, append([]string{"SOURCE", "STORE", "CONNECTED", "OLDEST QUEUED"}, ledgerHeadings()...)...)
	for _, f := range flows {
		connected := "no"
		if f.Connected {
			connected = "yes"
		}
		cells := append([]string{f.Source, f.Store, connected, timeText(f.OldestQueued)}, ledgerCells(f.Ledger, f.Stale)...)
		if f.Stale && f.AsOf != nil {
			cells[len(cells)-1] = "(stale, as of " + timeText(f.AsOf) + ")"
		}
		t.row(cells...)
	}
	t.flush()
}

func durationText(d *durationpb.Duration) string {
	if days := d.Seconds / (24 * 60 * 60); days > 365 {
		return "over a year"
	} else if days >= 2 {
		return count(uint64(days), "day")
	}
	return d.AsDuration().Round(time.Second).String()
}

func (a *app) logsCommand() *cobra.Command {
	type line struct {
		Time    *time.Time `json:"time"`
		Level   string     `json:"level"`
		Message string     `json:"message"`
	}
	return &cobra.Command{
		Use:   "logs PATH",
		Short: "Show the latest lines that a buffer's script logged",
		Args:  arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewStatusServiceClient(c.Conn()).Logs(cmd.Context(), &penstockv1.LogsRequest{Path: args[0]})
			if err != nil {
				return err
			}
			lines := mapped(resp.Lines, func(l *penstockv1.LogLine) line { return line{timeOf(l.Time), l.Level, l.Message} })
			return a.print(cmd, lines, func(w io.Writer) {
				t := newTable(w, "TIME", "LEVEL", "MESSAGE")
				for _, l := range resp.Lines {
					t.row(timeText(l.Time), l.Level, strings.ReplaceAll(l.Message, "\t", "  ")) // print separates with tabs
				}
				t.flush()
			})
		}),
	}
}
