package simulation

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"penstock/integration/history"
)

func TestADiskThatIgnoresSyncIsCaught(t *testing.T) {
	w := play(t, t.Name(), 1, wideSite(t), noTrace, func(w *world) {
		for _, n := range w.nodes {
			n.disk.IgnoreSync()
		}
		blackout(w)
	})
	// The ledger has forgotten the points too, so the checker may wait for them in vain.
	if !errors.Is(w.faults, history.ErrLost) && !errors.Is(w.faults, history.ErrStuck) {
		t.Errorf("got %v, want a loss", w.faults)
	}
}

func TestAStoreThatAcknowledgesEarlyIsCaught(t *testing.T) {
	w := play(t, t.Name(), 1, wideSite(t), noTrace, func(w *world) {
		for _, s := range w.stores {
			s.hasty = true
		}
		blackout(w)
	})
	if !errors.Is(w.faults, history.ErrLost) {
		t.Errorf("got %v, want a loss", w.faults)
	}
}

// mutant is a fault put into the product's source, and the tests that must find it.
type mutant struct {
	name, tests    string
	file, old, new string
}

func mutants() []mutant {
	return []mutant{
		{
			"no sync of a commit", "Blackout", "journal/journal.go",
			"return end, j.fail(j.file.Sync())", "return end, nil",
		},
		{
			"a failed sync is ignored", "NoAnswerAfter", "journal/journal.go",
			"return end, j.fail(j.file.Sync())", "_ = j.file.Sync()\nreturn end, nil",
		},
		{
			"a failed sync is forgotten", "NoAnswerAfter", "journal/journal.go",
			"return end, j.fail(j.file.Sync())", "return end, j.file.Sync()",
		},
		{
			"no sync of the folder after a checkpoint", "CrashAtEveryStep|Seeds", "journal/fs.go",
			"return fs.Sync()", "return nil",
		},
		{
			"no sync of the folder for a new segment", "EveryCallFails|Seeds", "journal/space.go",
			"file.Sync(), j.fs.Sync())", "file.Sync())",
		},
		{
			"no sync of a checkpoint", "CrashAtEveryStep", "journal/fs.go",
			"errors.Join(err, f.Sync(), f.Close())", "errors.Join(err, f.Close())",
		},
		{
			"no sync of a compacted segment", "CrashAtEveryStep", "journal/compact.go",
			"err = file.Sync()", "err = nil",
		},
		{
			"no sync of the folder before compaction deletes", "CrashAtEveryStep|Seeds", "journal/compact.go",
			"j.fail(j.fs.Sync())", "j.fail(nil)",
		},
		{
			"recovery trusts the page cache", "RetryAfterAFailedSync", "journal/recover.go",
			"io.NewSectionReader(file, lastCommit, end-lastCommit)", "io.NewSectionReader(file, lastCommit, 0)",
		},
		{
			"the answer comes before the sync", "CrashAtEveryStep", "ingest/ingest.go",
			"entry.Synced = func() { in.publish(g) }", "in.publish(g)\n_ = in.Journal.Append(entry)\nreturn",
		},
		{
			"sessions are not recovered", "CrashAtEveryStep", "ingest/state.go",
			"o.sessions.set(session.Name, session.Batch)", "_ = session",
		},
		{
			"points are acknowledged on arrival", "Seeds", "flow/inbound.go",
			"in.received = journal.Merge(in.received, &journalpb.Ack{Epochs: ranges})",
			"in.received = journal.Merge(in.received, &journalpb.Ack{Epochs: ranges})\nin.sendAck(&pb.Ack{Completed: &journalpb.Ack{Epochs: ranges}})",
		},
		{
			"acks count for any epoch", "RestoredFolder", "journal/ledger.go",
			"Ranges(ack.GetEpochs()[span.Epoch].GetDone())",
			"func() (all Ranges) {\nfor _, p := range ack.GetEpochs() {\nall = all.Union(p.GetDone())\n}\nreturn all\n}()",
		},
		{
			"credit does not wait for its acks", "Seeds", "flow/stream.go",
			"s.sender.source.Journal.Flush()", "error(nil)",
		},
		{
			"a new link sends again what the store has", "Seeds", "flow/stream.go",
			"j.Completed(x.store, o.open.Received)", "j.Completed(x.store, nil)",
		},
		{
			"a clean restart forgets its acks", "Seeds", "flow/receiver.go",
			"receipts.GetFlows()", "receipts.GetFlows()[:0]",
		},
		{
			"a removal does not wait for a source that is cut off", "Seeds", "status/object.go",
			"if !current[c.ID] || !s.answered[c.ID] {", "if !current[c.ID] || !s.answered[c.ID] {\ncontinue",
		},
	}
}

func TestMutantsAreCaught(t *testing.T) {
	if os.Getenv("PENSTOCK_MUTANTS") != "1" {
		t.Skip("this builds the product once for each mutant: set PENSTOCK_MUTANTS=1")
	}
	for _, m := range mutants() {
		t.Run(m.name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), "go", "test", "-overlay", m.overlay(t), "-vet=off", "-count=1", "-failfast", "-run", m.tests, ".")
			command.Env = append(os.Environ(), "PENSTOCK_MUTANTS=", "PENSTOCK_SEED=", "PENSTOCK_SEEDS=")
			output, err := command.CombinedOutput()
			_, verdict, failed := strings.Cut(string(output), "--- FAIL")
			switch {
			case err == nil:
				t.Errorf("the mutant passes %s", m.tests)
			case !failed:
				t.Errorf("no test gave a verdict: %v\n%s", err, output)
			default:
				t.Logf("%.400s", verdict)
			}
		})
	}
}

// overlay writes the mutated source, and gives the file that tells go to use it.
func (m mutant) overlay(t *testing.T) string {
	path, err := filepath.Abs(filepath.Join("../../pkg", m.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(path)
	if count := strings.Count(string(source), m.old); err != nil || count != 1 {
		t.Fatalf("the mutation no longer applies, so rewrite it: pkg/%s has %q %d times (%v)", m.file, m.old, count, err)
	}
	mutated, overlay := filepath.Join(t.TempDir(), "mutated.go"), filepath.Join(t.TempDir(), "overlay.json")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{path: mutated}})
	text := strings.Replace(string(source), m.old, m.new, 1)
	if err := errors.Join(err, os.WriteFile(mutated, []byte(text), 0o600), os.WriteFile(overlay, replacements, 0o600)); err != nil {
		t.Fatal(err)
	}
	return overlay
}
