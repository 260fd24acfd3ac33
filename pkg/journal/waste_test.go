package journal_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/journal"
	"penstock/pkg/journal/crashfs"
	pb "penstock/proto/penstock/journal/v1"
)

func TestMarkedWasteIsSiftedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 100 << 10
		unwanted := make(chan byte, 1)
		j, err := journal.Open(journal.Options{FS: crashfs.New(1).Mount(), MaxSize: 1 << 30, Log: slog.New(slog.DiscardHandler),
			Sift: func(r *pb.Record) bool { return len(unwanted) == 0 || r.Positions[0] != 1 }})
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { _ = j.Run(ctx) }()
		add := func(entry journal.Entry) {
			if err := j.Append(entry); err != nil {
				t.Fatal(err)
			}
		}
		for range 3 {
			add(journal.Entry{Records: []*pb.Record{{Count: 1, Cursors: []uint64{7}, Payload: make([]byte, size)}}})
		}
		time.Sleep(time.Minute)
		before := j.Usage().Bytes
		unwanted <- 1
		add(journal.Entry{Note: []byte{1}, Synced: func() { j.MarkWaste(7, map[uint64]int64{1: size}) }})
		time.Sleep(time.Minute)
		reader := j.Reader(7)
		defer reader.Close()
		found, err := reader.Find(1)
		if usage := j.Usage(); err != nil || found.Record != nil || found.Position != 2 || usage.Waste != 0 || usage.Bytes > before-size*9/10 {
			t.Errorf("position 1 leads to %d (%v), and of %d bytes there are %+v", found.Position, err, before, usage)
		}
	})
}
