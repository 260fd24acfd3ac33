// Command core founds a system, and runs its master or a local core.
package main

import (
	"github.com/spf13/cobra"

	"penstock/pkg/cli"
	"penstock/pkg/demo"
	"penstock/pkg/node"
	"penstock/pkg/service"
)

func main() {
	root := &cobra.Command{Use: "core", Short: "Found a Penstock system, and run its master or a local core"}
	run := node.RunCommand(false)
	root.AddCommand(append(service.Commands(run), run, node.InitCommand(), node.RecoverCommand(), cli.RestoreCommand(), demo.Command())...)
	cli.BindEnvironment(root)
	cli.Main(root)
}
