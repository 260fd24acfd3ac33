package api

import (
	"io"
	"net/http"

	"penstock/pkg/api/metrics"
	"penstock/pkg/identity/access"
	"penstock/pkg/model"
)

// serveMetrics covers this node's component and all below it, as far as the user may see.
func (n *Node) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	tree := n.Model.Tree()
	path, caller, err := viewed(r.Context(), tree, "")
	if own := tree.ByID(n.Self).Path; err == nil && !model.Within(path, own) {
		path, err = own, caller.May(access.View, own)
	}
	if err == nil {
		metrics.Handler(n.survey(r.Context(), tree, watchedWithin(tree, path))).ServeHTTP(w, r)
	}
	return err
}

// serveReadiness needs no login, so it tells no more than the kind of fault. A site that is cut off is ready.
func (n *Node) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if _, err := n.Ingest.Journal.Room(false); err != nil {
		http.Error(w, "the journal takes no points", http.StatusServiceUnavailable)
	} else if n.Local.Replica != nil && n.Local.Replica().Leader == 0 {
		http.Error(w, "the master has no leader", http.StatusServiceUnavailable)
	} else {
		_, _ = io.WriteString(w, "ready\n")
	}
}
