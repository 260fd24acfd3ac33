package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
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
	return &cobra.Command{
		Use: use, Short: short, Args: arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewModelServiceClient(c.Conn()).CreateJoinToken(cmd.Context(), &penstockv1.CreateJoinTokenRequest{Path: args[0], Replace: replace})
			if err != nil {
				return err
			}
			for _, note := range resp.Notes {
				report(cmd, note)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), resp.Token)
			return err
		}),
	}
}

func (a *app) userCommand() *cobra.Command {
	var role, under string
	add := &cobra.Command{
		Use:   "add NAME --role ROLE",
		Short: "Create a user and print its bearer token",
		Args:  arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewModelServiceClient(c.Conn()).AddUser(cmd.Context(), &penstockv1.AddUserRequest{Name: args[0], Role: role, Under: under})
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), resp.Token)
			}
			return err
		}),
	}
	add.Flags().StringVar(&role, "role", "", "the user's `role`: admin, viewer or pusher")
	add.Flags().StringVar(&under, "under", "", "let the user reach only this `path` and what is below it")
	_ = add.MarkFlagRequired("role") // fails only for an unknown flag
	return parent("user", "Manage users", add)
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
