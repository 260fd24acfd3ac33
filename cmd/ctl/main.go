// Command ctl edits Penstock's model, pushes and reads points, and shows status.
package main

import (
	"penstock/pkg/cli"
	"penstock/pkg/program"
)

func main() { program.Main(cli.NewCommand()) }
