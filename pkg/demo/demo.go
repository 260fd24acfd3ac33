// Package demo runs a whole site on one machine: a simulated plant, a connector,
// a local core with a Lua buffer and an MQTT broker, and a master.
package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
)

const (
	showDelay  = 2 * time.Second
	pollDelay  = 20 * time.Millisecond
	drainLimit = 30 * time.Second
)

// Command makes `core demo`.
func Command() *cobra.Command {
	var period time.Duration
	cmd := &cobra.Command{Use: "demo", Short: "Run a whole site on this machine, in a temporary folder", Args: cobra.NoArgs}
	cmd.Flags().DurationVar(&period, "for", 0, "stop after this long, drain, and fail unless the ledger balances")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		s := &site{log: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))}
		if s.dir, err = os.MkdirTemp("", "penstock-demo-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.stop(), os.RemoveAll(s.dir)) }()
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		usual := usualPort
		if period > 0 { // a trial may run beside anything
			usual = anyPort
		}
		if err := s.start(ctx, usual); err != nil {
			return err
		}
		s.introduce(out)
		if s.show(ctx, out, period); period <= 0 {
			return nil
		}
		return s.drain(context.WithoutCancel(ctx), out)
	}
	return cmd
}

func (s *site) introduce(out io.Writer) {
	ctl := filepath.Join(filepath.Dir(os.Args[0]), "ctl")
	host, port, _ := net.SplitHostPort(s.mqtt)
	fmt.Fprintf(out, `A master, a local core and a connector are running, linked by mutual TLS. A simulator on the
connector makes 1,000 points a second. On the local core, a Lua buffer keeps each item's peak,
and a publisher sends every point to an MQTT broker. The master archives the last hour.
The model is %[1]s.

The console is at http://%[2]s/console/#token=%[8]s

Any MQTT client can watch the data, with no login:

  mosquitto_sub -h %[9]s -p %[10]s -v -t plant/tag001    # or -t 'plant/#' for all

Try these in another terminal; Ctrl-C here stops it all.

  export PENSTOCK_CONTEXT=%[3]s
  %[4]s status
  %[4]s tree
  %[4]s tail %[5]s/tag001
  %[4]s read %[6]s/Highest/tag001
  %[4]s topic read %[11]s plant/tag001
  %[4]s disable %[7]s    # points queue in the connector's journal
  %[4]s enable %[7]s     # and all arrive

`, filepath.Join(s.dir, "plant.yaml"), s.http, s.context(), ctl, pumps, localCore, peaks, s.token, host, port, broker)
}

// show prints a point and the ledger now and then, until ctx ends or the period, if there is one, is over.
func (s *site) show(ctx context.Context, out io.Writer, period time.Duration) {
	var over <-chan time.Time
	if period > 0 {
		over = time.After(period)
	}
	const row = "%-8v  %-8v  %-8v  %-8v  %9v  %9v  %7v\n"
	fmt.Fprintf(out, row, "TIME", "TAG001", "HIGHEST", "BUFFER", "ACCEPTED", "DELIVERED", "QUEUED")
	for tick := time.Tick(showDelay); ; {
		select {
		case <-ctx.Done():
			return
		case <-over:
			return
		case now := <-tick:
			var value, peak struct{ Value any }
			var status storeStatus
			// The user may have edited anything, so a failure is shown and the demo goes on.
			err := errors.Join(s.query(ctx, &value, "read", pumps+"/tag001"), s.query(ctx, &peak, "read", localCore+"/Highest/tag001"),
				s.query(ctx, &status, "status", peaks))
			if l := status.Ledger; err == nil {
				fmt.Fprintf(out, row, now.Format(time.TimeOnly), value.Value, peak.Value, status.State, l.Accepted, l.Delivered, l.Queued)
			} else if ctx.Err() == nil {
				fmt.Fprintln(out, err)
			}
		}
	}
}

type storeStatus struct {
	State  string
	Ledger struct{ Accepted, Delivered, Queued uint64 }
}

func (s *site) query(ctx context.Context, into any, args ...string) error {
	text, err := s.ctl(ctx, append(args, "--output=json")...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), into)
}

// drain stops the plant, and waits until every accepted point has reached the buffer and the broker.
func (s *site) drain(ctx context.Context, out io.Writer) error {
	var buffer, publisher storeStatus
	var stored uint64
	await := func(done func() bool) (err error) {
		for deadline := time.Now().Add(drainLimit); time.Now().Before(deadline); time.Sleep(pollDelay) {
			var topics []struct{ Messages uint64 }
			err = errors.Join(s.query(ctx, &buffer, "status", peaks), s.query(ctx, &publisher, "status", toBroker), s.query(ctx, &topics, "topic", "list", broker))
			stored = 0
			for _, t := range topics {
				stored += t.Messages
			}
			if err == nil && done() {
				break
			}
		}
		return err
	}
	started := func() bool { return buffer.Ledger.Accepted > 0 } // or a very short demo would prove nothing
	balanced := func() bool {
		return started() && buffer.Ledger.Delivered == buffer.Ledger.Accepted && publisher.Ledger == buffer.Ledger
	}
	if err := await(started); err != nil {
		return err
	}
	if _, err := s.ctl(ctx, "disable", pumps); err != nil {
		return err
	}
	if err := await(balanced); err != nil {
		return err
	}
	ledger, err := s.ctl(ctx, "status", toBroker)
	if err != nil {
		return err
	}
	if fmt.Fprintf(out, "\n%s\n", ledger); !balanced() {
		return errors.New("the ledger does not balance")
	}
	_, err = fmt.Fprintf(out, "The ledger balances: all %d accepted points were delivered, and the broker holds %d messages.\n", buffer.Ledger.Accepted, stored)
	return err
}
