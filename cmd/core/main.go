// Command core founds a system, and runs its master or a local core.
package main

import (
	"github.com/spf13/cobra"

	"penstock/pkg/cli"
	"penstock/pkg/demo"
	"penstock/pkg/node"
)

func main() {
	root := &cobra.Command{Use: "core", Short: "Found a Penstock system, and run its master or a local core"}
	root.AddCommand(node.InitCommand(), node.RecoverCommand(), cli.RestoreCommand(), node.RunCommand(false), demo.Command())
	cli.BindEnvironment(root)
	cli.Main(root)
}
