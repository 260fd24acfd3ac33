package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/client"
	"penstock/pkg/model"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

// logEntry is the JSON form of a recorded change.
type logEntry struct {
	ID          uint64       `json:"id"`
	Time        time.Time    `json:"time"`
	Who         string       `json:"who"`
	User        string       `json:"user,omitempty"`
	Node        string       `json:"node,omitempty"`
	Files       []string     `json:"files,omitempty"`
	Action      string       `json:"action"`
	Undoes      uint64       `json:"undoes,omitempty"`
	Path        string       `json:"path"`
	Count       uint64       `json:"count"`
	Partial     bool         `json:"partial"`
	Differences []difference `json:"differences"`
}

func (a *app) logCommand() *cobra.Command {
	req := &penstockv1.LogRequest{}
	cmd := &cobra.Command{
		Use: "log [PATH | ID]", Short: "List who changed the model, when and how, newest first; or show one change in full", Args: arguments(0, 1),
		Example: `  ctl log /System/Core/Plant1 --user ann --from 7d
  ctl log 42`,
	}
	flags := cmd.Flags()
	flags.Uint32VarP(&req.Limit, "limit", "n", 50, "list at most this `number` of changes; 0 for all")
	flags.StringVar(&req.User, "user", "", "only the changes of the user with this `name`")
	flags.StringSliceVar(&req.Actions, "action", nil, "only these `actions`, of "+strings.Join(model.Actions(), ", "))
	flags.Func("from", "only changes from this `time` on: 7d or 12h ago, 2030-01-31 in UTC, or an RFC 3339 time", pastTime(&req.From))
	flags.Func("to", "only changes before this `time`", pastTime(&req.To))
	cmd.RunE = a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
		if req.Path = optional(args, ""); req.Path != "" && req.Path[0] != '/' {
			id, err := changeID(req.Path)
			if err != nil {
				return fmt.Errorf("%w; a path starts with /", err)
			}
			req.Path, req.Id = "", id
		}
		responses, err := receiveAll(penstockv1.NewModelServiceClient(c.Conn()).ListChanges(cmd.Context(), req))
		if err != nil {
			return err
		}
		entries := logEntries(responses)
		if req.Id != 0 && len(entries) == 1 {
			return a.print(cmd, entries[0], entries[0].print)
		}
		if req.Limit > 0 && len(entries) == int(req.Limit) && !flags.Changed("limit") {
			program.Report(cmd, fmt.Sprintf("these are the latest %d changes; --limit 0 lists all, and --action edit,undo only users' edits", req.Limit))
		}
		return a.print(cmd, entries, func(w io.Writer) {
			t := newTable(w, "ID", "TIME", "WHO", "ACTION", "WHAT")
			for _, e := range entries {
				t.row(strconv.FormatUint(e.ID, 10), e.Time.Format(time.RFC3339), e.Who, e.action(), e.summary())
			}
			t.flush()
		})
	})
	return cmd
}

func pastTime(into **timestamppb.Timestamp) func(string) error {
	return func(text string) (err error) {
		if *into = parseTime(text, -1); *into == nil {
			err = errors.New(timeForms)
		}
		return err
	}
}

func changeID(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id == 0 {
		return 0, fmt.Errorf("%q is not the id of a change, as `ctl log` lists them", text)
	}
	return id, nil
}

func logEntries(responses []*penstockv1.LogResponse) []*logEntry {
	entries := []*logEntry{}
	for _, resp := range responses {
		if e := resp.Entry; e != nil {
			entries = append(entries, &logEntry{
				e.Id, e.Time.AsTime(), model.AuthorName(e.User, e.Node, e.Action), e.User, e.Node, e.Files, e.Action, e.Undoes, e.Path, e.Count, e.Partial, []difference{},
			})
		} else if len(entries) > 0 {
			last := entries[len(entries)-1]
			last.Differences = append(last.Differences, mapped(resp.Differences, differenceOf)...)
		}
	}
	return entries
}

func (e *logEntry) action() string {
	if e.Undoes != 0 {
		return fmt.Sprint(e.Action, " of ", e.Undoes)
	}
	return e.Action
}

func (e *logEntry) summary() string {
	const named = 3
	if len(e.Differences) == 0 {
		return "at or below " + e.Path + "; the log does not have the details"
	}
	first := e.Differences[0]
	text, names := first.headline(), mapped(first.Properties, func(p propertyDifference) string { return p.Name })
	if len(names) > named {
		names = append(names[:named], "...")
	}
	if len(names) > 0 && first.Action == "changed" {
		text += ": " + strings.Join(names, ", ")
	}
	if e.Count > 1 {
		text += fmt.Sprintf(" (and %d more)", e.Count-1)
	}
	return text
}

func (e *logEntry) print(w io.Writer) {
	fmt.Fprintln(w, program.Printable(fmt.Sprintf("change %d: %s by %s at %s", e.ID, e.action(), e.Who, e.Time.Format(time.RFC3339))))
	for _, file := range e.Files {
		fmt.Fprintln(w, "from", program.Printable(file))
	}
	if printDifferences(w, e.Differences); e.Partial {
		fmt.Fprintf(w, "The log does not have the other differences at or below %s.\n", program.Printable(e.Path))
	}
}

func (a *app) undoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "undo ID", Short: "Take back one change of the log, unless what it wrote has changed since", Args: arguments(1, 1)}
	req := &penstockv1.ChangeRequest{}
	return a.changeCommand(cmd, req, func(_ *client.Client, args []string) (_ []*penstockv1.Edit, err error) {
		req.Undo, err = changeID(args[0])
		return nil, err
	})
}
