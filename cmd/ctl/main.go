// Command ctl edits Penstock's model, pushes and reads points, and shows status.
package main

import "penstock/pkg/cli"

func main() { cli.Main(cli.NewCommand()) }
