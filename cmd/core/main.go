// Command core founds a system, and runs its master or a local core.
package main

import (
	"github.com/spf13/cobra"

	"penstock/pkg/cli"
	"penstock/pkg/demo"
	"penstock/pkg/node"
	"penstock/pkg/program"
)

func main() {
	root := &cobra.Command{Use: "core", Short: "Found a Penstock system, and run its master or a local core"}
	run := node.RunCommand(false)
	root.AddCommand(append(program.ServiceCommands(run), run, node.InitCommand(), node.RecoverCommand(), cli.RestoreCommand(), demo.Command())...)
	program.BindEnvironment(root)
	program.Main(root)
}
