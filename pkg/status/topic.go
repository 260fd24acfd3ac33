package status

import (
	"fmt"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
)

// unforwarded says which topic at or below a path has messages to pass on, or gives "". Topics that go with their broker do not count.
func (s *Survey) unforwarded(path string, current map[uint64]bool) string {
	if s.tree.BrokerOf(path) == nil {
		return ""
	}
	for _, o := range s.actors {
		if o.Kind != kind.TopicKind || !model.Within(o.Path, path) {
			continue
		}
		host := s.tree.Host(o)
		shown := s.figures[host.ID].GetActors()[o.ID]
		if host.Joined() && (!current[host.ID] || shown == nil || shown.State == actor.Offline) {
			return fmt.Sprintf("the broker of %s cannot be reached, and may hold messages for it to pass on", o.Path)
		}
		for _, r := range shown.GetRoutes() {
			if r.Queued > 0 {
				return fmt.Sprintf("%s has messages queued for its %s (%d)", o.Path, r.Name, r.Queued)
			}
		}
	}
	return ""
}
