package cli_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	penstockv1 "penstock/proto/penstock/v1"
)

func TestStatus(t *testing.T) {
	ledger := &penstockv1.Ledger{Accepted: 9, Delivered: 7, Queued: 2}
	s := newSite(t, func(s *site) {
		s.status.objects = []*penstockv1.ObjectStatus{
			{Path: buffer, Kind: "Buffer", State: "bad", LastError: "the broker is down", Ledger: ledger, Flows: []*penstockv1.FlowStatus{
				{Source: "/Line3", Store: buffer, Connected: true, Ledger: ledger, OldestQueued: timestamppb.New(time.Unix(1e9, 0))},
				{Source: "/Line4", Store: buffer, Stale: true},
			}},
			{Path: "/Line3", Kind: "Connector", State: "good", Journal: &penstockv1.JournalStatus{
				Bytes: 2 << 20, MaxBytes: 20 << 30, Segments: 1, TimeUntilFull: durationpb.New(90 * time.Minute),
			}},
		}
	})
	s.has(s.ok("status"), buffer+" Buffer bad 9 7 2 0 0 0", "/Line3 Connector good - -", "error: the broker is down")
	s.has(s.ok("status", buffer), "yes 2001-09-09T01:46:40Z 9 7 2", "no - ? ? ? ? ? ? (stale)")
	s.has(s.ok("status", "/Line3"), "Journal: 2.0 MiB of 20 GiB, in 1 segment", "Full in: 1h30m0s")
	s.has(s.ok("status", buffer, "-o", "json"), `{ "path": "`+buffer, `"script_error_count": 0`, `"script_error_time": null`,
		`"ledger": { "accepted": 9, "delivered": 7, "queued": 2, "filtered": 0, "set_aside": 0, "dropped": 0 }`, `"ledger": null`)
	s.has(s.ok("status", plant, "-o", "json"), `[ { "path"`)
}

func TestLogsShowPrintsTabsAsSpaces(t *testing.T) {
	s := newSite(t, func(s *site) { s.status.lines = []*penstockv1.LogLine{{Level: "info", Message: "flow\t1.5"}} })
	s.has(s.ok("logs", buffer), "info flow 1.5")
	s.has(s.ok("logs", buffer, "-o", "json"), `"flow\t1.5"`)
}

func TestAside(t *testing.T) {
	s := newSite(t, func(s *site) {
		s.status.aside = []*penstockv1.Aside{
			{Id: 1, Reason: "too large", Topic: "plant1", Payload: []byte("text"), PayloadSize: 4},
			{Id: 2, Reason: "not Avro", Payload: []byte{0xff}, PayloadSize: 1},
		}
	})
	s.has(s.ok("aside", "list", buffer), "plant1 4 B too large")
	s.has(s.ok("aside", "show", buffer, "-o", "json"), `"payload": "text"`, `"payload_base64": "/w=="`)
	s.has(s.ok("aside", "show", buffer, "2"), "Reason: not Avro", "00000000 ff")
	s.has(s.fails("aside", "show", buffer, "3"), "nothing with the id 3")
	s.equal(s.ok("aside", "purge", buffer), "purged 2\n")
	s.equal(newSite(t).ok("aside", "list", buffer, "-o", "json"), "[]\n")
}
