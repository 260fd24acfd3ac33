package cli

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"penstock/pkg/client"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) asideCommand() *cobra.Command {
	return parent("aside", "See, replay or delete the points and messages that a store or input could never take",
		&cobra.Command{Use: "list PATH", Short: "List what a store or input has set aside", Args: arguments(1, 1), RunE: a.online(a.listAside)},
		&cobra.Command{Use: "show PATH [ID]", Short: "Show one entry, or all, with the payload", Args: arguments(1, 2), RunE: a.online(a.showAside)},
		&cobra.Command{Use: "replay PATH [ID...]", Short: "Give those entries, or all, to the store or input again", Args: arguments(1, -1), RunE: a.online(a.replayAside)},
		&cobra.Command{Use: "purge PATH [ID...]", Short: "Delete those entries, or all", Args: arguments(1, -1), RunE: a.online(a.purgeAside)},
		&cobra.Command{Use: "skip PATH", Short: "Set aside the point that a store keeps failing on", Args: arguments(1, 1), RunE: a.online(a.skipPoint)},
	)
}

func (a *app) listAside(cmd *cobra.Command, c *client.Client, args []string) error {
	entries, err := fetchAside(cmd.Context(), c, &penstockv1.ListAsideRequest{Path: args[0]})
	if err != nil && len(entries) == 0 {
		return err
	}
	// What could be reached is shown even if some could not.
	return cmp.Or(a.print(cmd, mapped(entries, asideOf), func(w io.Writer) {
		t := newTable(w, "ID", "TIME", "SOURCE", "ITEM OR TOPIC", "SIZE", "REASON")
		for _, e := range entries {
			t.row(strconv.FormatUint(e.Id, 10), timeText(e.Time), e.Source, cmp.Or(e.Item, e.Topic), humanize.IBytes(e.PayloadSize), e.Reason)
		}
		t.flush()
	}), err)
}

func parseIDs(args []string) (ids []uint64, err error) {
	for _, arg := range args {
		id, err := strconv.ParseUint(arg, 10, 64)
		if err != nil || id == 0 {
			return nil, fmt.Errorf("%q is not an id as `aside list` shows them", arg)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (a *app) showAside(cmd *cobra.Command, c *client.Client, args []string) error {
	ids, err := parseIDs(args[1:])
	if err != nil {
		return err
	}
	id := cmp.Or(ids...)
	entries, err := fetchAside(cmd.Context(), c, &penstockv1.ListAsideRequest{Path: args[0], Id: id, WithPayload: true})
	if err != nil {
		return err
	}
	if id != 0 && len(entries) == 0 {
		return fmt.Errorf("%s has set aside nothing with the id %d", args[0], id)
	} else if id != 0 {
		return a.print(cmd, asideOf(entries[0]), func(w io.Writer) { printAside(w, entries[0]) })
	}
	return a.print(cmd, mapped(entries, asideOf), func(w io.Writer) {
		for _, e := range entries {
			printAside(w, e)
		}
	})
}

func (a *app) replayAside(cmd *cobra.Command, c *client.Client, args []string) error {
	type failure struct {
		ID     uint64 `json:"id"`
		Reason string `json:"reason"`
	}
	ids, err := parseIDs(args[1:])
	if err != nil {
		return err
	}
	resp, err := penstockv1.NewStatusServiceClient(c.Conn()).ReplayAside(cmd.Context(), &penstockv1.ReplayAsideRequest{Path: args[0], Ids: ids})
	if err != nil {
		return err
	}
	failures := mapped(resp.Failures, func(f *penstockv1.ReplayFailure) failure { return failure{f.Id, f.Reason} })
	result := map[string]any{"replayed": resp.Replayed, "failed": resp.Failed, "failures": failures}
	if err := a.print(cmd, result, func(w io.Writer) { fmt.Fprintln(w, "replayed", resp.Replayed) }); err != nil || resp.Failed == 0 {
		return err
	}
	lines := mapped(failures, func(f failure) string { return fmt.Sprintf("\n%d: %s", f.ID, program.Printable(f.Reason)) })
	if more := resp.Failed - uint64(len(failures)); more > 0 {
		lines = append(lines, fmt.Sprintf("\nand %d more", more))
	}
	return fmt.Errorf("%d of %d failed, and stay set aside:%s", resp.Failed, resp.Failed+resp.Replayed, strings.Join(lines, ""))
}

func (a *app) skipPoint(cmd *cobra.Command, c *client.Client, args []string) error {
	resp, err := penstockv1.NewStatusServiceClient(c.Conn()).SkipPoint(cmd.Context(), &penstockv1.SkipPointRequest{Path: args[0]})
	if err != nil {
		return err
	}
	return a.print(cmd, asideOf(resp.Entry), func(w io.Writer) { printAside(w, resp.Entry) })
}

func (a *app) purgeAside(cmd *cobra.Command, c *client.Client, args []string) error {
	ids, err := parseIDs(args[1:])
	if err != nil {
		return err
	}
	resp, err := penstockv1.NewStatusServiceClient(c.Conn()).PurgeAside(cmd.Context(), &penstockv1.PurgeAsideRequest{Path: args[0], Ids: ids})
	if err != nil {
		return err
	}
	return a.print(cmd, map[string]uint64{"purged": resp.Purged}, func(w io.Writer) { fmt.Fprintln(w, "purged", resp.Purged) })
}

func fetchAside(ctx context.Context, c *client.Client, req *penstockv1.ListAsideRequest) ([]*penstockv1.Aside, error) {
	return receiveAll(penstockv1.NewStatusServiceClient(c.Conn()).ListAside(ctx, req, grpc.MaxCallRecvMsgSize(math.MaxInt32)))
}

func printAside(w io.Writer, e *penstockv1.Aside) {
	t := newTable(w)
	t.row("Id:", strconv.FormatUint(e.Id, 10))
	t.row("Time:", timeText(e.Time))
	t.row("Reason:", e.Reason)
	switch {
	case e.Epoch != 0:
		t.row("Origin:", fmt.Sprintf("%s, epoch %d, saf_id %d", e.Source, e.Epoch, e.SafId))
	case e.Origin != "":
		t.row("Origin:", e.Source+", "+e.Origin)
	default:
		t.row("Origin:", e.Source)
	}
	for _, fact := range [][2]string{{"Item:", e.Item}, {"Topic:", e.Topic}, {"Key:", string(e.Key)}} {
		if fact[1] != "" {
			t.row(fact[:]...)
		}
	}
	for _, h := range e.Headers {
		t.row("Header:", h.Key+"="+string(h.Value))
	}
	t.row("Payload:", count(e.PayloadSize, "byte"))
	t.flush()
	if utf8.Valid(e.Payload) {
		fmt.Fprintf(w, "%s\n\n", program.PrintableLines(string(e.Payload)))
	} else {
		fmt.Fprintln(w, hex.Dump(e.Payload))
	}
}

// asideEntry is the JSON form. Bytes that are not text go in a key that ends in _base64.
type asideEntry struct {
	ID            uint64        `json:"id"`
	Time          *time.Time    `json:"time"`
	Reason        string        `json:"reason"`
	Source        string        `json:"source"`
	Origin        string        `json:"origin,omitempty"`
	Epoch         uint64        `json:"epoch"`
	SafID         uint64        `json:"saf_id"`
	Item          string        `json:"item,omitempty"`
	Topic         string        `json:"topic,omitempty"`
	Key           string        `json:"key,omitempty"`
	KeyBase64     []byte        `json:"key_base64,omitempty"`
	Headers       []asideHeader `json:"headers,omitempty"`
	PayloadSize   uint64        `json:"payload_size"`
	Payload       string        `json:"payload,omitempty"`
	PayloadBase64 []byte        `json:"payload_base64,omitempty"`
}

type asideHeader struct {
	Key         string `json:"key"`
	Value       string `json:"value,omitempty"`
	ValueBase64 []byte `json:"value_base64,omitempty"`
}

func asideOf(e *penstockv1.Aside) asideEntry {
	entry := asideEntry{
		ID: e.Id, Time: timeOf(e.Time), Reason: e.Reason, Source: e.Source, Origin: e.Origin, Epoch: e.Epoch, SafID: e.SafId,
		Item: e.Item, Topic: e.Topic, PayloadSize: e.PayloadSize,
		Headers: mapped(e.Headers, func(h *penstockv1.Header) asideHeader {
			text, binary := textOrBinary(h.Value)
			return asideHeader{h.Key, text, binary}
		}),
	}
	entry.Key, entry.KeyBase64 = textOrBinary(e.Key)
	entry.Payload, entry.PayloadBase64 = textOrBinary(e.Payload)
	return entry
}

func textOrBinary(data []byte) (string, []byte) {
	if utf8.Valid(data) {
		return string(data), nil
	}
	return "", data
}
