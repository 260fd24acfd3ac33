package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"penstock/pkg/pointfile"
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

// addPointFileFlags adds the flags that say how to read a file of points.
func addPointFileFlags(flags *pflag.FlagSet, o *pointfile.Options) {
	flags.Func("timezone", "the `zone` of times that give none, such as UTC, Europe/Berlin or +01:00", func(name string) (err error) {
		o.Zone, err = pointfile.ParseZone(name)
		return err
	})
	flags.BoolVar(&o.InOrder, "in-order", false, "each item's rows are oldest first, which settles the hour that daylight saving repeats")
	flags.Var(oneOf(&o.DateOrder, pointfile.DayFirst, pointfile.MonthFirst), "date-order", "how to read 01/02/2024")
	flags.Var(oneOf(&o.Decimal, pointfile.Point, pointfile.Comma), "decimal", "the decimal mark in CSV")
	flags.BoolVar(&o.MixedTypes, "mixed-types", false, "let an item in CSV have both numbers and text")
}
