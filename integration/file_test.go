//go:build cgo

package integration_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/site"
	"penstock/integration/witness"
)

// Not parallel, because it stops the shared Kafka.
func TestFileReachesKafkaThroughACrashAndAnOutage(t *testing.T) {
	const rows = 23_000
	kafka := cluster.Get(t)
	out := kafkaOutlet(corePath, kafka, kafka.NewTopic(1))
	p := startMaster(t, out.buffer).watch(out)
	p.joinCore()
	link := p.startProxy(p.core)
	p.joinConnector("--parent", link.Address())
	p.await(out.path, "the flow to open", func(s site.Status) bool { return len(s.Flows) == 1 && s.Flows[0].Connected })

	link.ShutAfter(rows) // under half of what the readings take
	offer := p.Offer(p.target, witness.Readings(0, rows)...)
	p.must(p.connector.Ctl("push", writeCSV(t, rows), "--timezone", "UTC"))
	offer.Accept()
	awaitShut(t, link)
	p.core.Kill()
	part := p.SoFar(out.path, history.Allow{}).Distinct
	kafka.Stop()

	held, err := p.connector.Status(connectorPath)
	must(t, err)
	if l := held.Ledger; l.Accepted != rows || l.Delivered+l.Queued != rows || l.Delivered == 0 || l.Delivered > part || part == rows {
		t.Fatalf("Kafka has %d of %d readings, and the ledger is %+v", part, rows, l)
	}
	full := journalBytes(t, p.connector)
	if full < 2*int64(held.Ledger.Queued) {
		t.Fatalf("a journal of %d bytes cannot hold %d readings", full, held.Ledger.Queued)
	}

	link.Open()
	must(t, p.core.Start())
	stalled := p.await(out.path, "status to blame Kafka", func(s site.Status) bool {
		return strings.Contains(s.LastError+fmt.Sprint(s.Warnings), kafka.Address)
	})
	if stalled.Ledger != held.Ledger {
		t.Errorf("with Kafka down, the ledger went from %+v to %+v", held.Ledger, stalled.Ledger)
	}
	// A script that waits for its broker must not hold up a clean stop.
	p.stop(p.core)
	must(t, p.core.Start())

	kafka.Start()
	p.Verify(out.path, crashes(1))
	const spent = 16 << 10
	p.await(connectorPath, "the journal to shrink", func(s site.Status) bool { return s.Journal.Bytes < spent })
	waitFor(t, "the journal's files to shrink", func() error {
		if left := journalBytes(t, p.connector); left >= spent {
			return fmt.Errorf("they take %d bytes, and took %d", left, full)
		}
		return nil
	})
}

func writeCSV(t *testing.T, rows int) (file string) {
	text := []byte("timestamp,temperature\n")
	for _, p := range witness.Readings(0, rows) {
		text = fmt.Appendf(text, "%s,%.5f\n", p.Time.UTC().Format(time.DateTime), p.Value)
	}
	file = filepath.Join(t.TempDir(), "readings.csv")
	must(t, os.WriteFile(file, text, 0o600))
	return file
}

// journalBytes measures the files, so as not to take the node's word for it.
func journalBytes(t *testing.T, n *site.Node) (total int64) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(n.Data, "journal"))
	must(t, err)
	for _, entry := range entries {
		if info, err := entry.Info(); !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
			total += info.Size()
		}
	}
	return total
}
