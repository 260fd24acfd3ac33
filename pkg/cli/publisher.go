package cli

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"penstock/pkg/client"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) previewCommand() *cobra.Command {
	type message struct {
		Topic   string `json:"topic"`
		Key     string `json:"key,omitempty"`
		Payload string `json:"payload,omitempty"`
		Binary  []byte `json:"payload_base64,omitempty"`
		AsJSON  string `json:"as_json,omitempty"`
	}
	return &cobra.Command{
		Use:   "preview PATH ITEM",
		Short: "Show the message that a publisher would make of an item's current value, and send nothing",
		Args:  arguments(2, 2),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			req := &penstockv1.PreviewRequest{Path: args[0], Item: args[1]}
			resp, err := penstockv1.NewPublisherServiceClient(c.Conn()).Preview(cmd.Context(), req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
			if err != nil {
				return err
			}
			m := message{Topic: resp.Topic, Key: resp.Key, Payload: string(resp.Payload), AsJSON: resp.Json}
			if resp.Json != "" || !utf8.Valid(resp.Payload) {
				m.Payload, m.Binary = "", resp.Payload
			}
			return a.print(cmd, m, func(w io.Writer) {
				for _, line := range [][2]string{{"topic", m.Topic}, {"key", m.Key}, {"payload", m.Payload}, {"as JSON", m.AsJSON}} {
					if line[1] != "" {
						fmt.Fprintf(w, "%-9s%s\n", line[0]+":", program.Printable(line[1]))
					}
				}
				fmt.Fprint(w, hex.Dump(m.Binary))
			})
		}),
	}
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema PATH",
		Short: "Print the Avro schema of a publisher's messages",
		Args:  arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewPublisherServiceClient(c.Conn()).Schema(cmd.Context(), &penstockv1.SchemaRequest{Path: args[0]})
			if err != nil {
				return err
			}
			var text bytes.Buffer
			if err := json.Indent(&text, []byte(resp.Schema), "", "  "); err != nil {
				return err
			}
			return a.print(cmd, json.RawMessage(resp.Schema), func(w io.Writer) { fmt.Fprintln(w, text.String()) })
		}),
	}
}
