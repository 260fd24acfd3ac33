package embedded

import (
	"errors"
	"maps"
	"slices"

	"penstock/pkg/wake"
	pb "penstock/proto/penstock/node/v1"
)

// maxNameFiles is how many files of names are kept before one replaces them all.
const maxNameFiles = 16

// next drafts the manifest that follows the present one. Like all in this file, it needs writing held.
func (s *Store) next() *pb.Manifest {
	m := s.manifest
	return &pb.Manifest{
		Format: Format, Ballot: s.Ballot, Revision: m.Revision + 1, Log: m.Log,
		Segments: slices.Clone(m.Segments), NameFiles: slices.Clone(m.NameFiles), Marks: m.Marks,
	}
}

// commit makes a manifest durable, and then puts it into effect along with a change.
func (s *Store) commit(m *pb.Manifest, along func()) error {
	if err := WriteManifest(s.folder, m); err != nil {
		s.unsure = true
		return errors.Join(err, s.closeLog())
	}
	s.unsure = false
	s.change(func() {
		s.manifest = m
		along()
	})
	wake.Signal(s.woken)
	return nil
}

// flush moves all that the log has into files that never change, and starts a new log.
func (s *Store) flush() error {
	defer s.sweep()
	m := s.next()
	if err := s.saveHead(m); err != nil {
		return err
	}
	if err := s.saveNames(m); err != nil {
		return err
	}
	log, err := createRecordFile(s.folder, LogEnding)
	if err != nil {
		return err
	}
	m.Log, m.Marks = log.name, s.marks.list()
	if err = log.Sync(); err == nil {
		err = s.commit(m, func() {
			s.head.Reset()
			s.logSize = 0
		})
	}
	if err != nil {
		return errors.Join(err, log.Close())
	}
	err = s.closeLog()
	s.log, s.renamed = log, map[uint64]bool{}
	return err
}

func (s *Store) saveHead(m *pb.Manifest) error {
	if s.head.Len() == 0 {
		return nil
	}
	w, err := newSegmentWriter(s.folder, newName(segmentEnding), 0)
	if err != nil {
		return err
	}
	for series, points := range s.head.BySeries() {
		w.add(series, points)
	}
	segment, err := w.finish()
	if m.Segments = append(m.Segments, segment); err != nil { // a sweep may not be allowed, and the disk may be full
		return errors.Join(err, s.folder.Remove(segment.File.Name))
	}
	return nil
}

func (s *Store) saveNames(m *pb.Manifest) error {
	if len(s.renamed) == 0 {
		return nil
	}
	items := maps.Keys(s.renamed)
	if len(m.NameFiles) >= maxNameFiles {
		items, m.NameFiles = maps.Keys(s.names.byItem), nil
	}
	file, err := s.names.save(s.folder, slices.Sorted(items))
	m.NameFiles = append(m.NameFiles, file)
	return err
}
