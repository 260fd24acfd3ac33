package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/client"
	"penstock/pkg/datafolder"
	"penstock/pkg/kind"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) userCommand() *cobra.Command {
	return parent("user", "Manage users", a.addUserCommand(),
		&cobra.Command{Use: "list", Short: "List the users that you may manage", Args: arguments(0, 0), RunE: a.online(a.listUsers)},
		a.renewUserCommand(),
		a.revokeUserCommand("revoke NAME", "End a user's token, and the calls that are open with it", false),
		a.revokeUserCommand("rm NAME", "Revoke a user's token, and forget the user", true),
		&cobra.Command{
			Use: "recover DIR", Short: "Have the master's node that runs from a data folder write a new admin.json there", Args: arguments(1, 1),
			RunE: a.recoverAdmin,
		})
}

// expiry is the flag --expires.
type expiry struct {
	time  *timestamppb.Timestamp
	never bool
}

func expiryFlag(cmd *cobra.Command, otherwise string) *expiry {
	e := &expiry{}
	cmd.Flags().Func("expires", "`when` the token ends: after 30d or 12h, at the start of 2030-01-31 in UTC, or at an RFC 3339 time (default: "+otherwise+")", e.set)
	return e
}

func (e *expiry) set(text string) error {
	if *e = (expiry{never: text == "never"}); e.never {
		return nil
	}
	if e.time = parseTime(text, +1); e.time == nil {
		return errors.New(timeForms)
	}
	return nil
}

const timeForms = "give a period such as 30d or 12h, a date such as 2030-01-31, or a time such as 2030-01-31T08:00:00Z"

// parseTime reads a time, or a period from now in a direction. It gives nil for any other text.
func parseTime(text string, direction int) *timestamppb.Timestamp {
	if period, err := kind.ParseDuration(text); err == nil {
		return timestamppb.New(time.Now().Add(time.Duration(direction) * period))
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return timestamppb.New(t)
		}
	}
	return nil
}

func (a *app) addUserCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "add NAME --role ROLE", Short: "Create a user and print its bearer token", Args: arguments(1, 1)}
	role := cmd.Flags().String("role", "", "the user's `role`: admin, viewer or pusher")
	under := cmd.Flags().String("under", "", "let the user reach only this `path` and what is below it")
	expires := expiryFlag(cmd, "never")
	_ = cmd.MarkFlagRequired("role") // fails only for an unknown flag
	return a.tokenPrinter(cmd, func(ctx context.Context, models penstockv1.ModelServiceClient, name string) (*penstockv1.TokenResponse, error) {
		return models.AddUser(ctx, &penstockv1.AddUserRequest{Name: name, Role: *role, Under: *under, Expires: expires.time})
	})
}

func (a *app) renewUserCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "token NAME", Short: "Print a new bearer token for a user, and end its old one", Args: arguments(1, 1)}
	expires := expiryFlag(cmd, "as before; never lifts it")
	return a.tokenPrinter(cmd, func(ctx context.Context, models penstockv1.ModelServiceClient, name string) (*penstockv1.TokenResponse, error) {
		return models.RenewUser(ctx, &penstockv1.RenewUserRequest{Name: name, Expires: expires.time, NeverExpires: expires.never})
	})
}

func (a *app) revokeUserCommand(use, short string, remove bool) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewModelServiceClient(c.Conn()).RevokeUser(cmd.Context(), &penstockv1.RevokeUserRequest{Name: args[0], Remove: remove})
			for _, note := range resp.GetNotes() {
				program.Report(cmd, note)
			}
			return err
		}),
	}
}

func (a *app) listUsers(cmd *cobra.Command, c *client.Client, _ []string) error {
	resp, err := penstockv1.NewModelServiceClient(c.Conn()).ListUsers(cmd.Context(), &penstockv1.ListUsersRequest{})
	if err != nil {
		return err
	}
	type user struct {
		Name    string     `json:"name"`
		Role    string     `json:"role"`
		Under   string     `json:"under"`
		Expires *time.Time `json:"expires"`
		State   string     `json:"state"`
	}
	users := mapped(resp.Users, func(u *penstockv1.User) user { return user{u.Name, u.Role, u.Under, timeOf(u.Expires), u.State} })
	return a.print(cmd, users, func(w io.Writer) {
		t := newTable(w, "NAME", "ROLE", "UNDER", "EXPIRES", "STATE")
		for _, u := range resp.Users {
			t.row(u.Name, u.Role, cmp.Or(u.Under, "-"), timeText(u.Expires), u.State)
		}
		t.flush()
	})
}

func (a *app) recoverAdmin(cmd *cobra.Command, args []string) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), a.timeout)
	defer cancel()
	if err := datafolder.RequestAdmin(ctx, args[0]); err != nil {
		return err
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s has a new token for the user admin, whose old one has ended\n", filepath.Join(args[0], datafolder.AdminFile))
	return err
}
