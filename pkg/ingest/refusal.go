package ingest

import "penstock/pkg/vqt"

// PointError is the refusal of a batch because of one of its points.
type PointError struct {
	// Item is the point's path, or its name if that has no path.
	Item  string
	Point vqt.Point
	Err   error
}

func (e *PointError) Error() string { return e.Err.Error() }

func (e *PointError) Unwrap() error { return e.Err }
