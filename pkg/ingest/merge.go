package ingest

import (
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/journal/v1"
)

// merger joins a backlog's blocks. In a block of many scans, most values are small differences from their item's last.
type merger struct {
	in     *Ingest
	codec  vqt.Codec
	points vqt.Batch
}

func (m *merger) merge(records []*pb.Record) (payload []byte, count int) {
	defer m.points.Reset()
	size, names := 0, m.in.cutoffsBefore(records[0].FirstId)
	for _, record := range records {
		_, added := vqt.Block(record.Payload).Measure()
		// A block's ids have one meaning throughout.
		if size += added; size > 2*blockSize || m.in.cutoffsBefore(record.FirstId) != names || m.codec.Decode(record.Payload, &m.points) != nil {
			break
		}
		count++
	}
	if count < 2 {
		return nil, 0
	}
	return m.codec.Encode(&m.points), count
}
