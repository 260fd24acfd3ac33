// Package program is what the three programs share: how they start, stop, read their variables and tell of a failure.
package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"penstock/pkg/release"
)

// Main runs a program's root command, and exits.
func Main(root *cobra.Command) {
	root.Version = release.Version()
	os.Exit(run(root, func(ctx context.Context) int { return Execute(ctx, root) }))
}

// Execute runs a root command and gives the exit status. The cause of a failure
// goes to standard error.
func Execute(ctx context.Context, root *cobra.Command) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	if err := root.ExecuteContext(ctx); err != nil {
		Report(root, Describe(err))
		return 1
	}
	return 0
}

// Report writes a message to standard error.
func Report(cmd *cobra.Command, message string) {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", cmd.Root().Name(), PrintableLines(strings.TrimSpace(message)))
}

// BindEnvironment lets a variable stand in for each flag of a root command and
// those below it, as PENSTOCK_RETRY_FOR does for --retry-for. The flag wins, and
// an empty variable counts as unset. It takes over root's PersistentPreRunE,
// which no command below may set.
func BindEnvironment(root *cobra.Command) {
	root.Long = root.Short + ".\n\nEach flag has a variable: --some-flag is PENSTOCK_SOME_FLAG."
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			name := "PENSTOCK_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
			value := os.Getenv(name)
			if value == "" || flag.Changed || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
				return
			}
			if setErr := cmd.Flags().Set(flag.Name, value); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, setErr))
			}
		})
		return err
	}
}
