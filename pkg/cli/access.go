package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

// These commands print a credential and nothing else, whatever --output says,
// so that a shell can capture it.

func (a *app) tokenCommand() *cobra.Command {
	return a.joinCommand("token PATH", "Print a token with which a node joins as the component at a path", false)
}

func (a *app) replaceCommand() *cobra.Command {
	return a.joinCommand("replace PATH", "Revoke a dead machine, count its backlog as dropped, and print a token for its replacement", true)
}

func (a *app) joinCommand(use, short string, replace bool) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: arguments(1, 1)}
	expires := expiryFlag(cmd, "7d")
	return a.tokenPrinter(cmd, func(ctx context.Context, models penstockv1.ModelServiceClient, path string) (*penstockv1.TokenResponse, error) {
		if expires.never {
			return nil, errors.New("a join token must expire: give --expires a period or a date")
		}
		return models.CreateJoinToken(ctx, &penstockv1.CreateJoinTokenRequest{Path: path, Replace: replace, Expires: expires.time})
	})
}

// tokenPrinter completes a command that asks for a token for its argument.
func (a *app) tokenPrinter(cmd *cobra.Command, ask func(context.Context, penstockv1.ModelServiceClient, string) (*penstockv1.TokenResponse, error)) *cobra.Command {
	cmd.RunE = a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
		resp, err := ask(cmd.Context(), penstockv1.NewModelServiceClient(c.Conn()), args[0])
		if err != nil {
			return err
		}
		for _, note := range resp.Notes {
			program.Report(cmd, note)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), resp.Token)
		return err
	})
	return cmd
}

func (a *app) trustCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "trust PATH", Short: "Let the scripts at and below a path reach all that you may", Args: arguments(1, 1),
		Long: `Let the scripts at and below a path reach all that you may.

Once an admin with --under has written a script, a library or a sink, the scripts there
are confined to that admin's subtree, which get shows as confined_to. Through a
connection outside it, they send only to their sink's own topic. Read them first.`,
	}
	return a.editCommand(cmd, func(_ *client.Client, args []string) ([]*penstockv1.Edit, error) {
		return []*penstockv1.Edit{{Operation: penstockv1.Operation_OPERATION_TRUST, Path: args[0]}}, nil
	})
}

func (a *app) caCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ca",
		Short: "Print the CA certificate that clients trust",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.loadContext()
			if err != nil {
				return err
			}
			if c.CA == "" {
				return fmt.Errorf("%s has no ca", a.contextFile)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace(c.CA))
			return err
		},
	}
}
