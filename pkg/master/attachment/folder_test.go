package attachment

import (
	"crypto/sha256"
	"errors"
	"os"
	"testing"
	"time"

	nodev1 "penstock/proto/penstock/node/v1"
)

func TestAFolderKeepsWhatIsListedOrRecentAndNoticesDamage(t *testing.T) {
	f, err := OpenFolder(t.TempDir())
	hash := func(content string) []byte { sum := sha256.Sum256([]byte(content)); return sum[:] }
	listed, now := []*nodev1.Attach{{Hash: hash("listed")}}, time.Now()
	if err := errors.Join(err, f.Keep([]byte("listed")), f.Keep([]byte("old")), f.Keep([]byte("again")), f.Sweep(listed, now),
		f.Keep([]byte("again")), f.Sweep(listed, now.Add(grace))); err != nil {
		t.Fatal(err)
	}
	for content, want := range map[string]bool{"listed": true, "old": false, "again": true} {
		if f.has(hash(content)) != want {
			t.Errorf("having %q is not %v", content, want)
		}
	}
	if err := os.WriteFile(f.path(hash("listed")), []byte("lusted"), 0o600); err != nil {
		t.Fatal(err)
	}
	if content, err := f.read(hash("listed")); err == nil {
		t.Errorf("read gave the damaged %q", content)
	}
}
