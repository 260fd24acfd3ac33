package node_test

import (
	"bytes"
	"fmt"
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
