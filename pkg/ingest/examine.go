package ingest

import (
	"fmt"
	"slices"

	"penstock/pkg/journal"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/journal/v1"
)

// Examined is a journal of points, read with no node and no model. Paths are as of each item's last point.
type Examined struct {
	*journal.Examined
	in     *Ingest
	points vqt.Batch
	// paths is by prp_id, as of that many cutoffs.
	paths   map[uint64]string
	cutoffs int
}

// Examine changes nothing in the folder.
func Examine(fs journal.FS) (*Examined, error) {
	in := &Ingest{catalog: newCatalog(&model.Object{}), sessions: newSessions()}
	examined, err := journal.Examine(fs, owner{in})
	if err != nil {
		return nil, err
	}
	in.catalog.tree = model.Empty()
	slices.Sort(in.catalog.cutoffs)
	return &Examined{Examined: examined, in: in, paths: map[uint64]string{}}, nil
}

// Component is the path of the journal's component, or "" if damage took it.
func (e *Examined) Component() string { return e.in.notedPath }

// Store names the store that a cursor stands for.
func (e *Examined) Store(cursor uint64) string {
	return e.in.StorePath(cursor)
}

// Points decodes a record. The batch is valid until the next call.
func (e *Examined) Points(record *pb.Record) (*vqt.Batch, error) {
	if cutoffs := e.in.cutoffsBefore(record.FirstId); cutoffs != e.cutoffs {
		e.paths, e.cutoffs = map[uint64]string{}, cutoffs
	}
	e.points.Reset()
	err := e.in.codec.Decode(record.Payload, &e.points)
	if err == nil && uint64(e.points.Len()) != record.Count {
		err = vqt.ErrMalformed
	}
	if err != nil {
		return nil, fmt.Errorf("the points from saf_id %d: %w", record.FirstId, err)
	}
	return &e.points, nil
}

// Path names an item of the record that Points last decoded. Without a Component it is relative.
func (e *Examined) Path(record *pb.Record, prpID uint64) string {
	if e.paths[prpID] == "" {
		if e.paths[prpID] = e.Component() + e.in.Describe(prpID, record.FirstId).Path; e.Component() == "" {
			e.paths[prpID] = e.paths[prpID][1:]
		}
	}
	return e.paths[prpID]
}
