// Command connector runs a component close to the plant, which accepts points into its journal.
package main

import (
	"github.com/spf13/cobra"

	"penstock/pkg/cli"
	"penstock/pkg/node"
	"penstock/pkg/service"
)

func main() {
	root := &cobra.Command{Use: "connector", Short: "Run a Penstock connector"}
	run := node.RunCommand(true)
	root.AddCommand(append(service.Commands(run), run)...)
	cli.BindEnvironment(root)
	cli.Main(root)
}
