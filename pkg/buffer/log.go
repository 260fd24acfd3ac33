package buffer

import (
	"log/slog"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/aside"
	api "penstock/proto/penstock/v1"
)

const keptLines = 1000

// logRing keeps a script's latest lines in memory, so that a script which logs each point cannot fill a disk.
type logRing struct {
	mu    sync.Mutex
	lines []*api.LogLine
}

func (r *logRing) add(level slog.Level, message string) {
	line := &api.LogLine{Time: timestamppb.Now(), Level: strings.ToLower(level.String()), Message: aside.Brief(message)}
	if level == slog.LevelWarn {
		line.Level = "warning"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines[max(0, len(r.lines)+1-keptLines):], line)
}

func (r *logRing) list() []*api.LogLine {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines)
}
