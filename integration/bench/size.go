package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

// size measures bytes a point. Each push waits for its answer, so that, as in a
// live plant, no two scans share a block or a commit.
func size(j *job, measured pipe) (figures, error) {
	p := measured.(*penstockPipe)
	files, journal, err := p.journal()
	if err != nil {
		return nil, err
	}
	wire := p.proxy.Bytes()
	for push := j.warm; push < j.total; push++ {
		if err := errors.Join(p.send(push), p.accepted()); err != nil {
			return nil, err
		}
	}
	if _, err := p.await(j.total * j.perPush); err != nil {
		return nil, err
	}
	wire = p.proxy.Bytes() - wire
	filesAfter, journalAfter, err := p.journal()
	if err != nil {
		return nil, err
	}
	if !slices.Equal(files, filesAfter) {
		return nil, fmt.Errorf("the journal went from %v to %v, so its growth is unknown: lower -scale", files, filesAfter)
	}
	points := j.measuredPoints()
	return figures{journalBytes: float64(journalAfter-journal) / points, wireBytes: float64(wire) / points}, nil
}

// journal gives the connector's journal files, and the bytes in use.
func (p *penstockPipe) journal() (files []string, bytes uint64, err error) {
	status, err := p.status(p.connector, connectorPath)
	if err != nil {
		return nil, 0, err
	}
	entries, err := os.ReadDir(p.journalDir)
	for _, entry := range entries {
		files = append(files, entry.Name())
	}
	return files, status.Journal.GetBytes(), err
}
