// Package cli holds the commands of ctl, and what the other programs share with it.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/program"
)

// app holds the flags that all commands share.
type app struct {
	contextFile string
	server      string
	token       string
	timeout     time.Duration
	output      format
}

// NewCommand makes ctl's root command.
func NewCommand() *cobra.Command {
	a := &app{output: tableFormat}
	root := &cobra.Command{Use: "ctl", Short: "Edit Penstock's model, push and read points, and see how they flow"}
	flags := root.PersistentFlags()
	flags.StringVar(&a.contextFile, "context", "", "the `file` with a node's address and credentials, such as admin.json")
	flags.StringVar(&a.server, "server", "", "talk to the node at this `HOST:PORT` in place of the context's")
	flags.StringVar(&a.token, "token", "", "use this bearer `token` in place of the context's")
	flags.DurationVar(&a.timeout, "timeout", 2*time.Minute, "how long to wait for a node, except in push and tail")
	flags.VarP(oneOf(&a.output, tableFormat, jsonFormat, yamlFormat), "output", "o", "the form of the output")

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Model", a.applyCommand(), a.getCommand(), a.listCommand(), a.treeCommand(), a.exportCommand(), a.explainCommand(),
		a.createCommand(), a.setCommand(), a.moveCommand(), a.removeCommand(), a.enableCommand(), a.disableCommand(), a.attachCommand())
	section("Changes", a.logCommand(), a.undoCommand(), a.backupCommand(), RestoreCommand())
	section("Points", a.pushCommand(), a.readCommand(), a.tailCommand(), a.historyCommand())
	section("Health", a.statusCommand(), a.checkCommand(), a.logsCommand(), a.asideCommand(), a.clusterCommand(), a.journalCommand(), a.benchCommand())
	section("Access", a.tokenCommand(), a.replaceCommand(), a.userCommand(), a.trustCommand(), a.caCommand())
	section("Publishers", a.previewCommand(), a.schemaCommand())
	section("OPC UA", a.browseCommand(), a.certificateCommand())
	section("Brokers", a.topicCommand())
	section("Scripts", a.scriptCommand())
	a.addCompletion(root)
	program.BindEnvironment(root)
	return root
}

// arguments checks the number of arguments. Most is negative for no limit.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing\nUsage: %s", cmd.UseLine())
		case most >= 0 && len(args) > most:
			return fmt.Errorf("unexpected argument %q\nUsage: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// parent makes a command that only holds others. Cobra would let a mistyped
// one pass with status 0.
func parent(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return fmt.Errorf("unknown command %q for %q: use one of %s", args[0], cmd.CommandPath(), strings.Join(mapped(cmd.Commands(), (*cobra.Command).Name), ", "))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(commands...)
	return cmd
}

func (a *app) loadContext() (client.Context, error) {
	if a.contextFile == "" {
		return client.Context{}, errors.New("no context: pass --context or set PENSTOCK_CONTEXT to a file such as the admin.json that `core init` writes")
	}
	c, err := client.LoadContext(a.contextFile)
	c.Server, c.Token = cmp.Or(a.server, c.Server), cmp.Or(a.token, c.Token)
	c.OnlyServer = c.OnlyServer || a.server != ""
	return c, err
}

func (a *app) dial() (*client.Client, error) {
	c, err := a.loadContext()
	if err != nil {
		return nil, err
	}
	return client.Dial(c)
}

// online makes the body of a command that talks to a node, within --timeout.
func (a *app) online(run func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), a.timeout)
		defer cancel()
		cmd.SetContext(ctx)
		return run(cmd, c, args)
	}
}

// optional is an argument that may be left out.
func optional(args []string, otherwise string) string {
	if len(args) == 0 {
		return otherwise
	}
	return args[0]
}
