package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"penstock/pkg/datafolder"
	"penstock/pkg/ingest"
	"penstock/pkg/journal"
	"penstock/pkg/pointfile"
	"penstock/pkg/program"
	"penstock/pkg/vqt"
	journalpb "penstock/proto/penstock/journal/v1"
)

var errDamaged = errors.New("the journal is damaged; all that is intact can still be delivered or dumped")

func (a *app) journalCommand() *cobra.Command {
	var all bool
	var store string
	dump := &cobra.Command{
		Use: "dump DIR", Short: "Print a journal's queued points as JSON Lines, which ctl push reads", Args: arguments(1, 1),
		RunE: examined(func(cmd *cobra.Command, e *ingest.Examined) error { return dumpJournal(cmd, e, store, all) }),
	}
	dump.Flags().BoolVar(&all, "all", false, "also print the points that are delivered and not yet deleted")
	dump.Flags().StringVar(&store, "store", "", "print only the points for the store at this `path`")
	verify := &cobra.Command{Use: "verify DIR", Short: "Read all of a journal, and fail if any is damaged", Args: arguments(1, 1), RunE: examined(a.verifyJournal)}
	return parent("journal", "Read the data folder of a node that is not running, without changing it", verify, dump)
}

// examined makes the body of a command that takes a data folder, or the journal's own.
func examined(run func(*cobra.Command, *ingest.Examined) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		dir := filepath.Join(args[0], datafolder.JournalDir)
		if _, err := os.Stat(dir); err != nil {
			dir = filepath.Clean(args[0])
		}
		if filepath.Base(filepath.Dir(dir)) == datafolder.BrokerDir {
			return fmt.Errorf("%s is a broker's journal, which holds no points: `ctl topic` reads it, and `ctl status` shows any damage", args[0])
		}
		release, err := datafolder.Hold(filepath.Join(dir, ".."))
		if err != nil {
			return err
		}
		defer release()
		e, err := ingest.Examine(journal.Dir(dir))
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		return run(cmd, e)
	}
}

// verdict is the JSON form of what reading a whole journal found.
type verdict struct {
	Component string         `json:"component"`
	Bytes     int64          `json:"bytes"`
	Segments  int            `json:"segments"`
	Points    uint64         `json:"points"`
	Trimmed   int64          `json:"unfinished_bytes"`
	Stores    []storeVerdict `json:"stores"`
	Damage    []string       `json:"damage"`
}

type storeVerdict struct {
	Store  string `json:"store"`
	Queued uint64 `json:"queued"`
	// Lost is how many of them cannot be read.
	Lost uint64 `json:"lost"`
}

// readJournal decodes every record, and passes on those that are intact.
func readJournal(e *ingest.Examined, visit func(*journalpb.Record, *vqt.Batch) error) (verdict, error) {
	usage, readable := e.Usage(), map[uint64]uint64{}
	v := verdict{Component: e.Component(), Bytes: usage.Bytes, Segments: usage.Segments, Trimmed: usage.Trimmed, Stores: []storeVerdict{}, Damage: []string{}}
	for record, err := range e.Records() {
		var points *vqt.Batch
		if err == nil {
			points, err = e.Points(record)
		}
		if err != nil {
			v.Damage = append(v.Damage, err.Error())
			continue
		}
		v.Points += record.Count
		for _, cursor := range record.Cursors {
			readable[cursor] += e.Queued(record, cursor).Count()
		}
		if err := visit(record, points); err != nil {
			return v, err
		}
	}
	for _, d := range e.Damage() {
		v.Damage = append(v.Damage, d.String())
	}
	for _, cursor := range e.Cursors() {
		queued := e.Ledger(cursor).Queued
		store := storeVerdict{e.Store(cursor), queued, queued - min(queued, readable[cursor])}
		if v.Stores = append(v.Stores, store); store.Lost > 0 {
			v.Damage = append(v.Damage, fmt.Sprintf("lost: %s queued for %s", count(store.Lost, "point"), store.Store))
		}
	}
	return v, nil
}

func (v verdict) failure() error {
	if len(v.Damage) == 0 {
		return nil
	}
	return fmt.Errorf("%w\n%s", errDamaged, strings.Join(v.Damage, "\n"))
}

func (a *app) verifyJournal(cmd *cobra.Command, e *ingest.Examined) error {
	v, err := readJournal(e, func(*journalpb.Record, *vqt.Batch) error { return cmd.Context().Err() })
	if err != nil {
		return err
	}
	return cmp.Or(a.print(cmd, v, func(w io.Writer) {
		fmt.Fprintf(w, "%s: %s intact in %s, %s\n", program.Printable(cmp.Or(v.Component, "unknown component")),
			count(v.Points, "point"), count(v.Segments, "segment"), humanize.IBytes(uint64(v.Bytes)))
		if v.Trimmed > 0 {
			fmt.Fprintf(w, "The next start cuts off an unfinished write of %s.\n", count(uint64(v.Trimmed), "byte"))
		}
		t := newTable(w, "STORE", "QUEUED", "LOST")
		for _, s := range v.Stores {
			t.row(s.Store, strconv.FormatUint(s.Queued, 10), strconv.FormatUint(s.Lost, 10))
		}
		t.flush()
	}), v.failure())
}

func dumpJournal(cmd *cobra.Command, e *ingest.Examined, store string, all bool) error {
	cursors := slices.DeleteFunc(e.Cursors(), func(cursor uint64) bool { return store != "" && e.Store(cursor) != store })
	if store != "" && len(cursors) == 0 {
		return fmt.Errorf("the journal has had no points for %s: `ctl journal verify` lists its stores", store)
	}
	if e.Component() == "" {
		program.Report(cmd, "the journal has lost its component's path, so names are relative: push them with --under")
	}
	out, dumped := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10), uint64(0)
	v, err := readJournal(e, func(record *journalpb.Record, points *vqt.Batch) error {
		var wanted journal.Ranges
		for _, cursor := range cursors {
			wanted = wanted.Union(e.Queued(record, cursor))
		}
		if all && (store == "" || slices.Contains(record.Cursors, cursors[0])) {
			wanted = journal.Ranges{0, record.Count}
		}
		for dumped += wanted.Count(); len(wanted) > 0; wanted = wanted[2:] {
			for i := wanted[0]; i < wanted[1]; i++ {
				p := points.At(int(i))
				if _, err := out.Write(append(pointfile.AppendJSON(out.AvailableBuffer(), e.Path(record, p.Item), p), '\n')); err != nil {
					return err
				}
			}
		}
		return cmd.Context().Err()
	})
	if err := cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	program.Report(cmd, fmt.Sprintf("dumped %d of the journal's %s", dumped, count(v.Points, "point")))
	return v.failure()
}
