package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

// rows takes several requests.
const rows = 20_000

func countingFile() string {
	var text strings.Builder
	text.WriteString("timestamp,value\n")
	for i := range rows {
		fmt.Fprintf(&text, "%d,%d\n", 1_700_000_000+i, i)
	}
	return text.String()
}

func TestPushThenRead(t *testing.T) {
	s := newSite(t)
	file := s.file("wide.csv", ",Flow (m3/h),Mode\n2026-03-01 09:00:00,12.5,auto\n")
	s.has(s.fails("push", file), "wide.csv: line 2", "--timezone")
	s.equal(s.ok("push", file, "--timezone", "Europe/Berlin", "--under", "/pump"), "pushed 2 points of 2 items\n")
	s.has(s.ok("read", "/pump/Flow (m3^/h)"), "2026-03-01T08:00:00Z /pump/Flow (m3^/h) 12.5 float64 good")

	r := s.pipe(`{"item": "/n", "value": 18446744073709551615, "quality": 1073741824, "time": 1772352000250}`, "push", "-", "-o", "json")
	s.has(r.stdout, `"points": 1`)
	s.has(s.ok("read", "/n", "-o", "json"), `"value": 18446744073709551615, "quality": 1073741824, "time": "2026-03-01T08:00:00.250Z"`)
	s.has(s.ok("read", "/n", "-o", "yaml"), "value: 18446744073709551615")
	s.equal(s.fails("read", "/other"), "ctl: /other has no value\n")
}

func TestPushReadsAWorkbook(t *testing.T) {
	s, book := newSite(t), excelize.NewFile()
	defer book.Close()
	_ = book.SetSheetRow("Sheet1", "A1", &[]any{"Time", "flow"})
	_ = book.SetSheetRow("Sheet1", "A2", &[]any{1_700_000_000, 12.5})
	content, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	s.equal(s.ok("push", s.file("book.xlsx", content.String()), "--dry-run"), "would push 1 point of 1 item\n")
}

func TestBadFileSendsNothing(t *testing.T) {
	s := newSite(t)
	s.has(s.fails("push", s.file("bad.csv", countingFile()+"Total,1\n")), fmt.Sprintf("bad.csv: line %d", rows+2), "nothing was sent")
	s.equal(s.ok("push", s.file("good.csv", countingFile()), "--dry-run"), "would push 20000 points of 1 item\n")
	if n := len(s.node.Stored()); n != 0 {
		t.Errorf("%d points were sent", n)
	}
}

func TestPipeStopsAtItsBadLine(t *testing.T) {
	s := newSite(t)
	r := s.pipe("time,a\n1700000000,1\nsoon,2\n1700000002,3\n", "push", "-")
	if s.has(r.stderr, "standard input: line 3", "accepted 1 point"); r.status == 0 || len(s.node.Stored()) != 1 {
		t.Errorf("got status %d and %v", r.status, s.node.Stored())
	}
}

func TestRetryAfterALostAnswerRepeatsNothing(t *testing.T) {
	s := newSite(t, func(s *site) {
		s.node.After = func(n int) error {
			if n == 2 {
				return status.Error(codes.Unavailable, "the node is restarting")
			}
			return nil
		}
	})
	r := s.pipe("", "push", s.file("count.csv", countingFile()))
	s.has(r.stderr, "the node is restarting; retrying")
	s.equal(r.stdout, "pushed 20000 points of 1 item\n")
	s.storedEachRowOnce()
}

func (s *site) storedEachRowOnce() {
	s.Helper()
	stored := s.node.Stored()
	if len(stored) != rows {
		s.Fatalf("got %d points", len(stored))
	}
	for i, p := range stored {
		if p.Value != vqt.IntValue(int64(i)) {
			s.Fatalf("point %d is %v", i, p)
		}
	}
}

func TestFailedPushSaysHowFarItGot(t *testing.T) {
	s := newSite(t, func(s *site) {
		s.node.Before = func(n int) error {
			if n == 2 {
				return status.Error(codes.Unavailable, "the journal is full")
			}
			return nil
		}
	})
	file := s.file("count.csv", countingFile())
	message := s.fails("push", file, "--retry-for", "0")
	s.has(message, "ctl: the journal is full", fmt.Sprintf("accepted %d of 20000 points", len(s.node.Stored())), "run it again")
}

func TestTailGivesWhatPushReads(t *testing.T) {
	point := func(v float64) *penstockv1.Point {
		return wire.ToPoint("/a", vqt.Point{Value: vqt.FloatValue(v), Time: 1e18})
	}
	s := newSite(t, func(s *site) {
		s.node.Tailed = []*penstockv1.TailResponse{{Points: []*penstockv1.Point{point(1)}}, {Skipped: 7, Points: []*penstockv1.Point{point(2), point(3)}}}
	})
	r := s.pipe("", "tail", "/", "-n", "2", "-o", "json")
	s.has(r.stderr, "skipped 7 points")
	s.equal(s.pipe(r.stdout, "push", "-").stdout, "pushed 2 points of 1 item\n")
	s.has(s.ok("read", "/a"), "2001-09-09T01:46:40Z /a 2.0 float64")
}
