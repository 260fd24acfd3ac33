package node

import (
	"time"

	"penstock/pkg/journal"
)

// slowFS lengthens each sync of a file.
type slowFS struct {
	journal.FS
	delay time.Duration
}

type slowFile struct {
	journal.File
	delay time.Duration
}

func (s slowFS) Open(name string, flags int) (journal.File, error) {
	f, err := s.FS.Open(name, flags)
	return slowFile{f, s.delay}, err
}

func (s slowFile) Sync() error {
	time.Sleep(s.delay)
	return s.File.Sync()
}
