package cli

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/model"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

type browsedNode struct {
	Path      string          `json:"path"`
	Node      string          `json:"node"`
	NodeByURI string          `json:"node_by_uri"`
	Variable  bool            `json:"variable"`
	DataType  string          `json:"data_type"`
	Units     string          `json:"units"`
	Point     json.RawMessage `json:"point"`
	Error     string          `json:"error"`

	names []string
	// value is for people.
	value string
}

func browsedOf(n *penstockv1.BrowsedNode) browsedNode {
	shown := browsedNode{n.Path, n.Node, n.NodeByUri, n.Variable, n.DataType, n.Units, nil, n.Error, model.Split(n.Path), n.Error}
	if n.Value == nil {
		return shown
	}
	if p, err := wire.FromPoint(n.Value); err == nil {
		const longest = 40
		shown.Point, shown.value = pointfile.AppendJSON(nil, n.Path, p), string(vqt.AppendJSON(nil, p.Value))
		if runes := []rune(shown.value); len(runes) > longest {
			shown.value = string(runes[:longest]) + "…"
		}
		if p.Quality != vqt.Good {
			shown.value += ", " + qualityText(p.Quality)
		}
	}
	return shown
}

func (a *app) browseCommand() *cobra.Command {
	var depth uint32
	cmd := &cobra.Command{
		Use:   "browse PATH [NODE]",
		Short: "List the nodes of an OPC UA input's server, with their types, units and values",
		Long: `List the nodes of an OPC UA input's server, below NODE or the Objects folder.

The server is asked from the input's host, with its certificate and login. The input may be disabled, and needs no nodes yet.
The names are those that the items of a subtree at NODE would get.`,
		Example: "  ctl browse /System/Core/Line3/Plc\n  ctl browse /System/Core/Line3/Plc 'ns=2;s=Pump1' --depth 0",
		Args:    arguments(1, 2),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			req := &penstockv1.BrowseRequest{Path: args[0], Node: optional(args[1:], ""), Depth: depth}
			parts, err := receiveAll(penstockv1.NewOpcUaServiceClient(c.Conn()).Browse(cmd.Context(), req))
			if err != nil {
				return err
			}
			nodes := []browsedNode{}
			for _, part := range parts {
				nodes = append(nodes, mapped(part.Nodes, browsedOf)...)
			}
			slices.SortFunc(nodes, func(a, b browsedNode) int { return slices.Compare(a.names, b.names) })
			return a.print(cmd, nodes, func(w io.Writer) {
				t := newTable(w, "NAME", "NODE", "TYPE", "UNITS", "VALUE")
				for _, n := range nodes {
					t.row(cmp.Or(n.Path, "."), n.Node, cmp.Or(n.DataType, "(object)"), n.Units, n.value)
				}
				t.flush()
			})
		}),
	}
	cmd.Flags().Uint32Var(&depth, "depth", 1, "how many levels to list; 0 means all")
	return cmd
}

func (a *app) certificateCommand() *cobra.Command {
	var der bool
	cmd := &cobra.Command{
		Use:   "certificate PATH",
		Short: "Print the client certificate of an OPC UA input, for its server's trust list",
		Args:  arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewOpcUaServiceClient(c.Conn()).ClientCertificate(cmd.Context(), &penstockv1.ClientCertificateRequest{Path: args[0]})
			if err != nil {
				return err
			} else if der {
				_, err = cmd.OutOrStdout().Write(resp.Der)
				return err
			}
			text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: resp.Der}))
			return a.print(cmd, map[string]string{"certificate": text}, func(w io.Writer) { fmt.Fprint(w, text) })
		}),
	}
	cmd.Flags().BoolVar(&der, "der", false, "write DER, which most servers want, in place of PEM")
	return cmd
}
