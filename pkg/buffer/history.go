package buffer

import (
	"context"

	"penstock/pkg/archive"
	api "penstock/proto/penstock/v1"
)

// RawHistory implements script.Historian.
func (h *handler) RawHistory(ctx context.Context, req *api.RawRequest) (page *api.RawResponse, err error) {
	router := h.buffer.Router
	if err := h.confined.check(req.Span.Path); err != nil {
		return nil, err
	}
	// The span keeps the archive that answers, for the later pages.
	err = archive.Route(ctx, router, req.Span.Path, req.Span.Archive, func(host uint64, store string) (err error) {
		req.Span.Archive = store
		page, err = api.NewHistoryServiceClient(router.Conn(host)).Raw(ctx, req)
		return err
	})
	return page, h.values.plain(err)
}
