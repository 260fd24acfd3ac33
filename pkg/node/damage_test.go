package node_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"penstock/integration/history"
	"penstock/integration/witness"
)

func TestANodeStartsWithAnEmptyOrTinyNewestSegment(t *testing.T) {
	for _, content := range []string{"", "PEN"} {
		// A clean stop leaves a segment with no points, which the checkpoint names.
		for name, ahead := range map[string]uint64{"known to the checkpoint": 0, "just created": 1} {
			t.Run(fmt.Sprint(len(content), " bytes ", name), func(t *testing.T) {
				s := newWatched(t, "enabled=false")
				s.send(witness.Readings(0, 1000)...)
				s.stop(line)
				files := s.segments(line)
				newest, err := strconv.ParseUint(strings.TrimSuffix(filepath.Base(files[len(files)-1]), ".seg"), 16, 64)
				s.check(err)
				s.check(os.WriteFile(filepath.Join(s.journalDir(line), fmt.Sprintf("%016x.seg", newest+ahead)), []byte(content), 0o600))

				for first := 1000; first < 1100; first += 50 {
					s.start(line)
					s.send(witness.Readings(first, first+50)...)
					s.stop(line)
				}
				s.start(line)
				s.ctl("enable", buffer)
				s.verify(history.Allow{})
			})
		}
	}
}

// damage queues three segments of pushes, stops the connector and flips a bit
// in the middle of the second. It gives the bytes around that bit.
func (s *watched) damage() (damaged []byte) {
	s.t.Helper()
	s.ctl("set", line, "journal.max_size=1MiB") // 64 KiB a segment
	var full []string
	for len(full) < 3 {
		s.check(s.sendNoise())
		full = s.segments(line)
	}
	s.check(s.sendNoise())
	s.stop(line)
	content, err := os.ReadFile(full[1])
	s.check(err)
	// A third of a push past the middle, which an even number of pushes puts between two blocks.
	at := len(content)/2 + noiseBytes/3
	content[at] ^= 0x10
	s.check(os.WriteFile(full[1], content, 0o600))
	return content[at-100 : at+100]
}

func TestAFlippedBitCostsOneBlockWhichIsCountedAndKept(t *testing.T) {
	s := newWatched(t, "enabled=false")
	damaged := s.damage()
	s.start(line)
	s.check(s.sendNoise())
	s.ctl("enable", buffer)
	expect(s.site, "the number dropped", s.Verify(buffer, history.Allow{Dropped: noisePoints}).Dropped, noisePoints)

	// The copy must outlast the segment, and the count a restart.
	await(s.site, "the number of segments", 1, func() int { return len(s.segments(line)) })
	s.stop(line)
	s.start(line)
	s.verify(history.Allow{Dropped: noisePoints})
	kept, err := filepath.Glob(filepath.Join(s.journalDir(line), "*.quarantine"))
	if s.check(err); len(kept) != 1 {
		t.Fatalf("the quarantine holds %v, want one file", kept)
	}
	content, err := os.ReadFile(kept[0])
	s.check(err)
	expect(s.site, "the damaged bytes' being kept", bytes.Contains(content, damaged), true)
}

func TestVerifyNamesTheDamageAndDumpGivesTheRest(t *testing.T) {
	s := newWatched(t, "enabled=false")
	s.damage()
	folder := s.nodes[line].Data
	before := s.folderContent(line)
	s.refused(fmt.Sprint(noisePoints, " points queued for ", buffer), "journal", "verify", folder)
	s.refused(filepath.Base(s.segments(line)[1]), "journal", "verify", folder)
	dump, complaint, ok := s.run("journal", "dump", folder)
	expect(s.site, "the dump's success", ok, false)
	s.contains(complaint, "damaged")
	expect(s.site, "the folder's being unchanged", maps.Equal(s.folderContent(line), before), true)

	// The dump holds as much as the node goes on to deliver.
	s.start(line)
	s.refused("in use", "journal", "verify", folder)
	s.ctl("enable", buffer)
	s.verify(history.Allow{Dropped: noisePoints})
	s.Forget()
	s.Offer(s.target, witness.Noise(0, s.noise, noiseBytes/noisePoints)...)
	s.ctl("push", s.file(dump))
	expect(s.site, "the points in the dump", s.Verify(buffer, history.Allow{}).Delivered, uint64(s.noise-noisePoints))
}

func (s *site) folderContent(path string) map[string]string {
	s.t.Helper()
	files, folder := map[string]string{}, os.DirFS(s.nodes[path].Data)
	s.check(fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, name)
		files[name] = string(content)
		return err
	}))
	return files
}

func TestStatusNamesAMissingCheckpoint(t *testing.T) {
	s := newSite(t, logEach, "enabled=false")
	s.push(line, 1, 3)
	s.stop(line)
	s.check(os.Remove(filepath.Join(s.journalDir(line), "checkpoint")))
	s.start(line)
	s.awaitWarning(line, "checkpoint is missing")
	s.ctl("enable", buffer)
	s.awaitLedger(buffer, delivered(3))
}
