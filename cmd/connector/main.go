// Command connector runs a component close to the plant, which accepts points into its journal.
package main

import (
	"github.com/spf13/cobra"

	"penstock/pkg/cli"
	"penstock/pkg/node"
)

func main() {
	root := &cobra.Command{Use: "connector", Short: "Run a Penstock connector"}
	root.AddCommand(node.RunCommand(true))
	cli.BindEnvironment(root)
	cli.Main(root)
}
