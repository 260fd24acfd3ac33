package status

import (
	"fmt"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
)

// unforwarded says which topic or broker at or below a path has messages to pass on, or gives "".
func (s *Survey) unforwarded(path string, current map[uint64]bool) string {
	for _, o := range s.actors {
		if o.Kind != kind.TopicKind || !model.Within(o.Path, path) {
			continue
		}
		// Nothing else would keep a removal of the topic above from purging them.
		if home := s.tree.Get(model.Dir(o.Path)); o.Ended() && home.Kind == kind.TopicKind && !home.Spec.(*kind.Topic).Active() {
			if count := s.entries(s.tree.Host(o).ID, home.ID); count > 0 {
				return fmt.Sprintf("%s has entries set aside (%d): `ctl aside purge` them, or put back what they were for and replay them", home.Path, count)
			}
		}
		broker, host := s.tree.BrokerOf(o.Path), s.tree.Host(o)
		if model.Within(broker.Path, path) { // it counts for all its topics, between which messages may be moving
			o = broker
		}
		shown := s.figures[host.ID].GetActors()[o.ID]
		if stopped := shown == nil || shown.State == actor.Offline || o == broker && shown.Broker == nil; host.Joined() && (!current[host.ID] || stopped) {
			return fmt.Sprintf("%s is restarting, disabled or out of reach, and may hold messages to pass on", broker.Path)
		}
		for _, r := range shown.GetRoutes() {
			if r.Queued > 0 {
				return fmt.Sprintf("%s has messages queued for its %s (%d)", o.Path, r.Name, r.Queued)
			}
		}
	}
	return ""
}
