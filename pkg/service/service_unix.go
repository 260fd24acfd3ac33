//go:build !windows

package service

import "github.com/spf13/cobra"

// Commands is empty, since the packages bring systemd units.
func Commands(*cobra.Command) []*cobra.Command { return nil }

// Run calls main with the terminal's signals.
func Run(_ *cobra.Command, main Main) int { return interruptible(main) }
