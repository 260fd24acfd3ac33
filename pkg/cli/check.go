package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) checkCommand() *cobra.Command {
	type finding struct {
		Host    string `json:"host"`
		Subject string `json:"subject"`
		OK      bool   `json:"ok"`
		Detail  string `json:"detail"`
	}
	return &cobra.Command{
		Use:   "check PATH",
		Short: "Try the servers of a store, an input or a connection from its host, and explain a failure",
		Long: `Try the servers of a store, an input or a connection, and explain a failure. Nothing is published or created.

A store or an input is tried from its host, with that machine's files and secrets. A connection is tried from each component
whose stores use it. An unused one is tried from the component above it, or from the master if it holds a secret.`,
		Args: arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewCheckServiceClient(c.Conn()).Check(cmd.Context(), &penstockv1.CheckRequest{Path: args[0]})
			if err != nil {
				return err
			}
			findings, failed := []finding{}, 0
			for _, f := range resp.Findings {
				if findings = append(findings, finding{f.Host, f.Subject, f.Ok, f.Detail}); !f.Ok {
					failed++
				}
			}
			err = a.print(cmd, findings, func(w io.Writer) {
				for _, f := range findings {
					verdict := "ok"
					if !f.OK {
						verdict = "FAILED"
					}
					fmt.Fprintf(w, "%-8s%s, from %s: %s\n", verdict, program.Printable(f.Subject), program.Printable(f.Host), program.Printable(f.Detail))
				}
			})
			for _, f := range findings {
				if err == nil && !f.OK {
					err = fmt.Errorf("%d of %d failed, such as %s: %s", failed, len(findings), program.Printable(f.Subject), program.Printable(f.Detail))
				}
			}
			return err
		}),
	}
}
