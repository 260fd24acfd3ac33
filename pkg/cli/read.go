package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/client"
	"penstock/pkg/pointfile"
	"penstock/pkg/program"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

// tailPause spaces the tries to take up a tail again.
const tailPause = 200 * time.Millisecond

func (a *app) readCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "read PATH",
		Short: "Show an item's current value",
		Args:  arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewPointServiceClient(c.Conn()).Read(cmd.Context(), &penstockv1.ReadRequest{Path: args[0]})
			if err != nil {
				return err
			}
			p, err := wire.FromPoint(resp.Point)
			if err != nil {
				return err
			}
			item := resp.Point.GetItem()
			return a.print(cmd, json.RawMessage(pointfile.AppendJSON(nil, item, p)), func(w io.Writer) {
				t := newTable(w, "TIME", "ITEM", "VALUE", "TYPE", "QUALITY")
				t.row(pointCells(item, p)...)
				t.flush()
			})
		}),
	}
}

func pointCells(item string, p vqt.Point) []string {
	return []string{
		string(vqt.AppendTime(nil, p.Time)), item,
		string(vqt.AppendJSON(nil, p.Value)), p.Value.Type.String(), qualityText(p.Quality),
	}
}

func qualityText(code uint32) string {
	severity := [...]string{"good", "uncertain", "bad", "bad"}[code>>30]
	if code == vqt.Good || code == vqt.Uncertain || code == vqt.Bad {
		return severity
	}
	return fmt.Sprintf("%s (0x%08X)", severity, code)
}

func (a *app) tailCommand() *cobra.Command {
	var limit uint
	var retryFor time.Duration
	cmd := &cobra.Command{
		Use:   "tail PATH",
		Short: "Follow the points accepted for an item, or for all items below a path",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := a.tail(cmd, args[0], limit, retryFor)
			if cmd.Context().Err() == nil {
				return err
			}
			return nil // An interrupt is the usual way to end it.
		},
	}
	cmd.Flags().UintVarP(&limit, "count", "n", 0, "stop after this many points")
	cmd.Flags().DurationVar(&retryFor, "retry-for", 10*time.Second, "how long to keep trying once the tail has lost its node")
	return cmd
}

func (a *app) tail(cmd *cobra.Command, path string, limit uint, retryFor time.Duration) error {
	c, err := a.dial()
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	open := func() (penstockv1.PointService_TailClient, error) {
		stream, err := penstockv1.NewPointServiceClient(c.Conn()).Tail(ctx, &penstockv1.TailRequest{Path: path})
		if err == nil {
			_, err = stream.Recv()
		}
		if err != nil && status.Code(err) != codes.Unavailable {
			return nil, backoff.Permanent(err)
		}
		return stream, err
	}
	stream, err := backoff.Retry(ctx, open, backoff.WithMaxTries(1))
	if err != nil {
		return err
	}
	program.Report(cmd, "following "+path)
	for shown := uint(0); limit == 0 || shown < limit; {
		resp, err := stream.Recv()
		switch {
		case status.Code(err) == codes.Unavailable && retryFor > 0:
			program.Report(cmd, program.Describe(err)+"; points are left out while retrying for up to "+retryFor.String())
			if stream, err = backoff.Retry(ctx, open, backoff.WithBackOff(backoff.NewConstantBackOff(tailPause)), backoff.WithMaxElapsedTime(retryFor)); err != nil {
				return err
			}
			program.Report(cmd, "following "+path+" again")
			continue
		case errors.Is(err, io.EOF):
			return errors.New("the node ended the tail")
		case err != nil:
			return err
		}
		if resp.Skipped > 0 {
			program.Report(cmd, "skipped "+count(resp.Skipped, "point")+" that came faster than they were shown")
		}
		if resp.Lost != "" {
			program.Report(cmd, resp.Lost+" is out of reach, so its points are left out")
		} else if resp.Regained != "" {
			program.Report(cmd, "following "+resp.Regained+" again")
		}
		rows := resp.Points
		if limit > 0 {
			rows = rows[:min(uint(len(rows)), limit-shown)]
		}
		if err := a.printRows(cmd.OutOrStdout(), rows); err != nil {
			return err
		}
		shown += uint(len(rows))
	}
	return nil
}

// printRows writes points so that more can follow: in JSON, as lines that push reads.
func (a *app) printRows(w io.Writer, rows []*penstockv1.Point) error {
	var out bytes.Buffer
	t := newTable(&out)
	for _, row := range rows {
		p, err := wire.FromPoint(row)
		if err != nil {
			return err
		}
		switch a.output {
		case tableFormat:
			t.row(pointCells(row.Item, p)...)
		case jsonFormat:
			out.Write(append(pointfile.AppendJSON(out.AvailableBuffer(), row.Item, p), '\n'))
		case yamlFormat:
			if err := writeYAML(&out, []json.RawMessage{pointfile.AppendJSON(nil, row.Item, p)}); err != nil {
				return err
			}
		}
	}
	t.flush()
	_, err := out.WriteTo(w)
	return err
}
