package buffer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"penstock/pkg/model"
)

// confinement is the subtree that a script may reach.
type confinement string

func (c confinement) check(path string) error {
	if !model.Within(path, string(c)) {
		return fmt.Errorf("%s is outside %s, to which this script is confined since an admin of that subtree wrote to it: see `ctl trust --help`", path, c)
	}
	return nil
}

// show gives what a script may see of an object. Outside its subtree, that is only where components and its own ancestors stand.
func (c confinement) show(o *model.Object) *model.Object {
	switch {
	case o == nil || model.Unlimited(string(c)):
		return o
	case model.Within(o.Path, string(c)) && len(o.Spec.Base().Custom.Properties) == 0:
		return o // a script is shown no other secret in any case
	case model.Within(o.Path, string(c)):
		return o.Redacted()
	case o.Node != nil || model.Within(string(c), o.Path):
		bare, _ := model.NewObject(o.ID, o.Path, o.Kind, fmt.Sprintf(`{"enabled":%t}`, o.Spec.Base().Enabled)) // nil for a kind that needs more
		return bare
	}
	return nil
}

// confine takes the script's subtree from the model. A buffer that is gone keeps what it had.
func (h *handler) confine() {
	reach := cmp.Or(h.confined, confinement(h.self.Path))
	if self := h.tree.ByID(h.self.ID); self != nil {
		reach = confinement(h.tree.Reach(self.Path))
		h.loan.follow(h.tree, self, h.buffer.Post)
	}
	if reach != h.confined {
		h.confined, h.fetchedAt = reach, time.Time{} // other nodes' answers depend on it
	}
}

// Object implements script.Host.
func (h *handler) Object(ctx context.Context, path string) (*model.Object, error) {
	o, err := h.objects.Object(ctx, path)
	return h.confined.show(o), err
}

// ObjectByID implements script.Host. A script knows the items of the points that it is sent, wherever they are.
func (h *handler) ObjectByID(ctx context.Context, id uint64) (*model.Object, error) {
	o, err := h.objects.ObjectByID(ctx, id)
	if o != nil && h.confined.check(o.Path) != nil && h.items[model.ValueID(id)] != nil {
		return o.Redacted(), err
	}
	return h.confined.show(o), err
}

// Owner implements script.Host. It is as of the call's start, like the paths that values reads.
func (h *handler) Owner(path string) *model.Object { return h.confined.show(h.tree.Owner(path)) }

// Children implements script.Host.
func (h *handler) Children(ctx context.Context, path string) ([]*model.Object, error) {
	if err := h.confined.check(path); err != nil {
		return nil, err
	}
	children, err := h.objects.Children(ctx, path)
	for i, child := range children {
		children[i] = h.confined.show(child)
	}
	return children, err
}

// Good implements script.Host.
func (h *handler) Good(ctx context.Context, path string) (bool, error) {
	if err := h.confined.check(path); err != nil {
		return false, err
	}
	return h.objects.Good(ctx, path)
}

// SetProperties implements script.Host.
func (h *handler) SetProperties(ctx context.Context, path, patch string) error {
	if err := h.confined.check(path); err != nil {
		return err
	}
	return h.objects.SetProperties(ctx, path, patch)
}
