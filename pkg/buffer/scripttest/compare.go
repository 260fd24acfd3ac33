package scripttest

import (
	"fmt"
	"slices"
	"strings"
)

// Compare describes the first difference between two transcripts, if any. It
// overlooks what editors and Git do to a file: CRLF, and empty lines at its end.
func Compare(expected, got string) error {
	want, have := lines(expected), lines(got)
	if slices.Equal(want, have) {
		return nil
	}
	i := 0
	for i < len(want) && i < len(have) && want[i] == have[i] {
		i++
	}
	at := func(lines []string) string {
		if i == len(lines) {
			return "(no more lines)"
		}
		return readable(lines[i])
	}
	return fmt.Errorf("line %d differs\n  expected: %s\n  got:      %s", i+1, at(want), at(have))
}

func lines(text string) (lines []string) {
	for line := range strings.Lines(strings.TrimRight(text, "\r\n")) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines
}
