package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"penstock/pkg/journal"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/node/founding"
)

// RunCommand makes `core run` or `connector run`.
func RunCommand(connector bool) *cobra.Command {
	o := Options{Connector: connector}
	var syncDelay time.Duration
	var jsonLog, debugLog bool
	cmd := &cobra.Command{Use: "run --data DIR", Short: "Run the node that a data folder holds, or join a system as a new one", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		logging := &slog.HandlerOptions{}
		if debugLog {
			logging.Level = slog.LevelDebug
		}
		if o.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), logging)); jsonLog {
			o.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), logging))
		}
		if syncDelay > 0 {
			o.WrapFS = func(fs journal.FS) journal.FS { return slowFS{fs, syncDelay} }
		}
		defer runtime.KeepAlive(paceMemory(connector))
		n, err := New(cmd.Context(), o)
		if errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
		return n.Run(cmd.Context())
	}
	dataFlag(cmd, &o.Data)
	flags := cmd.Flags()
	flags.StringVar(&o.Listen, "listen", "", "the `HOST:PORT` for links and the API (default: as on the last start; at first "+defaultListen+", or the address given to init)")
	flags.StringVar(&o.Advertise, "advertise", "", "the `HOST:PORT` that others dial (default --listen)")
	flags.StringVar(&o.HTTP, "http", "", "serve the console, metrics and health checks at this `HOST:PORT`, with TLS unless it is loopback")
	flags.StringVar(&o.Join, "join", "", "a `token` from ctl token; needed on the first start, and to come back after being shut out")
	flags.StringVar(&o.Parent, "parent", "", "dial the parent at this `HOST:PORT` in place of the one it advertises; several, with commas between, are tried in turn")
	flags.Var((*sizeFlag)(&o.JournalSize), "journal-max-size", "raise journal.max_size to this size, for a site that cannot reach the master")
	flags.BoolVar(&jsonLog, "log-json", false, "log a JSON object a line, in place of key=value pairs")
	flags.BoolVar(&debugLog, "log-debug", false, "log the details too")
	flags.DurationVar(&syncDelay, "sync-delay", 0, "lengthen each sync of the journal, to measure how a slow disk would do")
	flags.Lookup("sync-delay").Hidden = true
	return cmd
}

// InitCommand makes `core init`.
func InitCommand() *cobra.Command {
	var data, address string
	cmd := &cobra.Command{Use: "init --data DIR --address HOST:PORT", Short: "Found a system, whose master lives in a data folder", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := founding.New(data, address); err != nil {
			return err
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "Founded a system. Start its master with\n  core run --data %s\nand talk to it with\n  ctl --context %s status\n",
			data, filepath.Join(data, AdminFile))
		return err
	}
	dataFlag(cmd, &data)
	cmd.Flags().StringVar(&address, "address", defaultListen, "the `HOST:PORT` at which others dial the master")
	return cmd
}

// RecoverCommand makes `core recover`.
func RecoverCommand() *cobra.Command {
	var data string
	cmd := &cobra.Command{Use: "recover --data DIR", Short: "Make a stopped node of the master its only one, when most others are lost for good", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		removed, err := founding.Recover(data)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "This is now the master's only node. Start it with `core run`, and add others with `ctl token %s`.\n"+
			"Never start the former nodes again (%s); `ctl journal dump` recovers the points that they hold.\n", model.MasterPath, cmp.Or(strings.Join(removed, ", "), "none"))
		return err
	}
	dataFlag(cmd, &data)
	return cmd
}

func dataFlag(cmd *cobra.Command, data *string) {
	cmd.Flags().StringVar(data, "data", "", "the node's data `folder`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *data == "" {
			return errors.New("say where the node keeps its data, with --data DIR")
		}
		return nil
	}
}

type sizeFlag kind.Size

func (s *sizeFlag) Type() string   { return "size" }
func (s *sizeFlag) String() string { return strconv.FormatInt(int64(*s), 10) }

func (s *sizeFlag) Set(text string) error {
	size, err := kind.ParseSize(text)
	*s = sizeFlag(size)
	return err
}
