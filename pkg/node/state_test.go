package node_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"penstock/pkg/datafolder"
	"penstock/pkg/node"
)

func TestALostStateFileCostsNoPoint(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"emptied":   func([]byte) []byte { return nil },
		"truncated": func(content []byte) []byte { return content[:3*os.Getpagesize()] },
		"with wrong page numbers": func(content []byte) []byte {
			for at := 2 * os.Getpagesize(); at < len(content); at += os.Getpagesize() {
				content[at] ^= 0x40
			}
			return content
		},
		"with a flipped bit in the model": func(content []byte) []byte {
			return bytes.ReplaceAll(content, []byte("loud"), []byte("lout")) // of the set's name, which compression leaves
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, logEach, "enabled=false")
			s.push(line, 1, 3)
			s.stop(line)
			path := filepath.Join(s.nodes[line].Data, datafolder.StateFile)
			content, err := os.ReadFile(path)
			s.check(err)
			s.check(os.WriteFile(path, damage(content), 0o600))
			s.nodes[line].Join = ""
			if _, err = node.New(t.Context(), s.nodes[line].Options); err == nil {
				t.Fatal("the node starts")
			}
			s.contains(err.Error(), "--join")

			s.check(os.Remove(path))
			s.nodes[line].Join = s.ctl("token", line)
			s.start(line)
			s.push(line, 4, 5)
			s.ctl("enable", buffer)
			s.awaitPrinted(buffer, numbers(1, 5)...)
			s.awaitLedger(buffer, delivered(5))
		})
	}
}
