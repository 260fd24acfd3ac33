package node

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
)

func TestAnOutageLogsEachAddressOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		n, tries := &Node{Options: Options{Log: slog.New(slog.NewTextHandler(&log, nil))}}, 0
		n.persist(t.Context(), "no link", func() error {
			if tries++; tries > 100 {
				return nil
			}
			return fmt.Errorf("node %d refuses", tries%3)
		})
		if strings.Count(log.String(), "no link") != 3 {
			t.Errorf("the log has\n%s", &log)
		}
	})
}
