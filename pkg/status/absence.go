package status

import (
	"fmt"
	"slices"
	"time"

	"penstock/pkg/model"
)

// absence says why a component that has joined did not answer. All that lie behind one broken link get the same words.
func (s *Survey) absence(c *model.Object) string {
	for parent := s.tree.Parent(c); parent != nil && !s.answered[parent.ID]; parent = s.tree.Parent(c) {
		c = parent
	}
	if c.ID == model.MasterID {
		if slices.ContainsFunc(s.tree.Members(), func(m *model.Object) bool { return s.answered[m.ID] }) {
			return "out of reach while the master has no leader"
		}
		return "out of reach of the node that answers, which is cut off from the master"
	}
	var since string
	if lost := s.lost(c.ID); !lost.IsZero() {
		since = " since " + lost.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("%s is out of reach%s: its node is stopped or cannot link to its parent; see its log, or `ctl status --server %s`", c.Path, since, c.Node.Address)
}
