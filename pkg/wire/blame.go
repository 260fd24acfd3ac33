package wire

import (
	"strings"

	"google.golang.org/grpc/status"

	"penstock/pkg/vqt"
	penstockv1 "penstock/proto/penstock/v1"
)

// Blame adds to a refusal the point that caused it, as a detail of the type Point.
// A string, bytes or array is left out, since a status must be small.
func Blame(refusal *status.Status, item string, p vqt.Point) error {
	if detailed, err := refusal.WithDetails(ToPoint(item, small(p))); err == nil {
		return detailed.Err()
	}
	return refusal.Err()
}

func small(p vqt.Point) vqt.Point {
	if p.Item = 0; p.Value.Type.HasData() {
		p.Value = vqt.Value{}
	}
	return p
}

// Blamed gives the index of the point that a refusal blames, or -1 if it is not in the batch, whose Items index names.
func Blamed(refusal error, b *vqt.Batch, names []string) int {
	found, longest := -1, 0
	for _, detail := range status.Convert(refusal).Details() {
		row, _ := detail.(*penstockv1.Point)
		blamed, err := FromPoint(row)
		for i := 0; i < b.Len() && err == nil; i++ {
			// The owner knows the whole path, of which a name may be only the end.
			name := names[b.Items[i]]
			if small(b.At(i)) == blamed && len(name) > longest && (row.GetItem() == name || strings.HasSuffix(row.GetItem(), "/"+name)) {
				found, longest = i, len(name)
			}
		}
	}
	return found
}
