// Command connector runs a component close to the plant, which accepts points into its journal.
package main

import (
	"github.com/spf13/cobra"

	"penstock/pkg/node"
	"penstock/pkg/program"
)

func main() {
	root := &cobra.Command{Use: "connector", Short: "Run a Penstock connector"}
	run := node.RunCommand(true)
	root.AddCommand(append(program.ServiceCommands(run), run)...)
	program.BindEnvironment(root)
	program.Main(root)
}
