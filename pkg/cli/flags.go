package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// BindEnvironment lets a variable stand in for each flag of a root command and
// those below it, as PENSTOCK_RETRY_FOR does for --retry-for. The flag wins, and
// an empty variable counts as unset. It takes over root's PersistentPreRunE,
// which no command below may set.
func BindEnvironment(root *cobra.Command) {
	root.SetUsageTemplate(root.UsageTemplate() + "\nEach flag has a variable: --some-flag is PENSTOCK_SOME_FLAG.\n")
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

// choice is a flag with a fixed set of values.
type choice[T ~string] struct {
	value   *T
	allowed []string
}

func oneOf[T ~string](value *T, allowed ...T) pflag.Value {
	c := choice[T]{value: value}
	for _, v := range allowed {
		c.allowed = append(c.allowed, string(v))
	}
	return c
}

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string { return strings.Join(c.allowed, "|") }

func (c choice[T]) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.allowed, text) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = T(text)
	return nil
}
