package buffer

import (
	"context"
	"crypto/sha256"
	"maps"

	"penstock/pkg/pointfile"
	api "penstock/proto/penstock/v1"
)

// asideID is the same for an entry in each try of a call, so that retries do not fill the shelf.
type asideID struct {
	epoch, safID uint64
	payload      [sha256.Size]byte
	// nth tells apart a call's equal entries.
	nth int
}

// SetAside implements script.Host. The call's entries share one sync, at its end.
func (h *handler) SetAside(_ context.Context, index int, reason string) error {
	entry, p := h.newAside(index, reason), h.delivery.Points.At(index)
	entry.Item = h.delivery.Items[p.Item].GetPath()
	entry.Payload = pointfile.AppendJSON(nil, entry.Item, p)
	h.aside = append(h.aside, entry)
	return nil
}

func (h *handler) newAside(index int, reason string) *api.Aside {
	return &api.Aside{Reason: brief(reason), Source: h.sourcePath(), Epoch: h.delivery.Epoch, SafId: h.safID(index)}
}

// shelve syncs the entries that no earlier try has.
func (h *handler) shelve(entries []*api.Aside) error {
	var fresh []*api.Aside
	added := map[asideID]bool{}
	for _, entry := range entries {
		id := asideID{epoch: entry.Epoch, safID: entry.SafId, payload: sha256.Sum256(entry.Payload)}
		h.equals[id]++
		if id.nth = h.equals[id]; !h.shelved[id] {
			fresh, added[id] = append(fresh, entry), true
		}
	}
	err := h.buffer.env.Shelf.Add(h.self.ID, h.spec.MaxSetAside, fresh...)
	if err == nil && h.delivery.Points.Len() > 0 { // an empty call has nothing to try again
		maps.Copy(h.shelved, added)
	}
	return err
}

// countAside counts, and forgets, the entries of the points that the call acknowledged.
func (h *handler) countAside() (count int) {
	if h.outcome.Count == 0 {
		return 0
	}
	before, last := len(h.shelved), h.safID(h.outcome.Count-1)
	maps.DeleteFunc(h.shelved, func(id asideID, _ bool) bool { return id.epoch == h.delivery.Epoch && id.safID <= last })
	return min(before-len(h.shelved), h.outcome.Count)
}
