package wire

import (
	"penstock/pkg/vqt"
	penstockv1 "penstock/proto/penstock/v1"
)

// ToPage gives the columnar form of one item's points.
func ToPage(item string, points *vqt.Batch) *penstockv1.Columns {
	page := Encode(points, []string{item})
	clear(page.Items)
	return page
}

// FromPage reads what ToPage gives.
func FromPage(page *penstockv1.Columns) (*vqt.Batch, error) {
	var points vqt.Batch
	return &points, Decode(&penstockv1.PushRequest{Columns: page}, 0, &points, new(Names))
}
