//go:build !windows

package program

import "github.com/spf13/cobra"

// ServiceCommands is empty, since the packages bring systemd units.
func ServiceCommands(*cobra.Command) []*cobra.Command { return nil }

// run calls main with the terminal's signals.
func run(_ *cobra.Command, main body) int { return interruptible(main) }
