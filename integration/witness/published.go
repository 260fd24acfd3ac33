package witness

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"
)

// Published turns a publisher's messages in the default JSON, of good Readings, into those that Script would
// have sent. An item's folder stands for its source, and as there are no ids, a point's time stands for its id.
func Published(tb testing.TB, messages []string) []string {
	tb.Helper()
	const floatCode = 5
	converted := make([]string, len(messages))
	for i, message := range messages {
		var batch struct {
			Values []struct {
				ID        string
				Value     json.Number
				Quality   bool
				Timestamp time.Time
			}
		}
		if err := json.Unmarshal([]byte(message), &batch); err != nil {
			tb.Fatalf("the publisher sent %.200q: %v", message, err)
		}
		var lines []string
		for _, p := range batch.Values {
			if !p.Quality {
				tb.Fatalf("the publisher sent %+v, which is not good", p)
			}
			lines = append(lines, fmt.Sprintln(path.Dir(p.ID), 1, p.Timestamp.Unix(), 0, path.Base(p.ID), 0, p.Timestamp.UnixNano(), floatCode, p.Value))
		}
		converted[i] = strings.TrimSuffix(strings.Join(lines, ""), "\n")
	}
	return converted
}
