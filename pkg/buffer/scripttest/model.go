package scripttest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// defaultBuffer is what a script runs as in a model that has no buffer.
const defaultBuffer = model.MasterPath + "/Buffer"

// found builds a real model, so that paths, ids and defaults are as on a node.
func (h *Host) found(edits []*penstockv1.Edit, buffer string) error {
	h.tree = model.Empty()
	if err := h.apply(&nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{Address: "127.0.0.1:7420"}}}); err != nil {
		return err
	}
	if err := h.edit(edits...); err != nil {
		return err
	}
	var buffers []string
	for _, o := range h.tree.Actors() {
		if o.Kind == kind.BufferKind {
			buffers = append(buffers, o.Path)
		}
	}
	switch {
	case slices.Contains(buffers, buffer):
	case len(buffers) == 0:
		if buffer == "" {
			buffer = defaultBuffer
		}
		if err := h.edit(&penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_CREATE, Path: buffer, Kind: string(kind.BufferKind)}); err != nil {
			return err
		}
		buffer, _ = model.Clean(buffer)
	case len(buffers) == 1 && buffer == "":
		buffer = buffers[0]
	default:
		return fmt.Errorf("choose one of the model's buffers with --buffer: %s", strings.Join(buffers, ", "))
	}
	h.buffer, h.component = buffer, h.tree.Owner(buffer).Path
	whole, err := h.tree.Connected(h.tree.Get(buffer))
	if err == nil {
		h.settings = kind.SinkOf(whole.Spec)
	}
	return err
}

func (h *Host) apply(command *nodev1.Command) (err error) {
	h.tree, _, err = model.Apply(h.tree, command)
	return err
}

func (h *Host) edit(edits ...*penstockv1.Edit) error {
	return h.apply(&nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: edits}}})
}

// item finds or creates an item.
func (h *Host) item(under, name string) (*model.Object, error) {
	path, err := model.Resolve(under, name)
	if err != nil {
		return nil, err
	}
	if o := h.tree.Get(path); o != nil && o.Kind == kind.ItemKind {
		return o, nil
	}
	if err := h.tree.CanHoldItem(path); err != nil {
		return nil, err
	}
	owner := h.tree.Owner(path)
	if !owner.Component().CreateItems {
		return nil, fmt.Errorf("%s does not exist, and %s has create_items: false", path, owner.Path)
	}
	err = h.apply(&nodev1.Command{Body: &nodev1.Command_RegisterItems{RegisterItems: &nodev1.RegisterItems{
		Component: owner.ID,
		Items:     []*nodev1.NewItem{{Id: max(owner.Node.NextItem, owner.ID+model.IDStep), Path: path}},
	}}})
	return h.tree.Get(path), err
}

// store gives p its item's id and declared type, and makes it the current value.
func (h *Host) store(under, name string, p *vqt.Point, convert func(vqt.Value, vqt.Type) (vqt.Value, error)) (*model.Object, error) {
	item, err := h.item(under, name)
	if err != nil {
		return nil, err
	}
	if declared := item.Spec.(*kind.Item).Type; declared != vqt.Null {
		if p.Value, err = convert(p.Value, declared); err != nil {
			return nil, fmt.Errorf("%s is declared as %s: %w", item.Path, declared, err)
		}
	}
	p.Item = model.ValueID(item.ID)
	h.values[item.Path] = *p
	h.archive(item.Path, *p)
	return item, nil
}

// GetValue gives the item's last point in the file, or a later write.
func (h *Host) GetValue(_ context.Context, path string) (vqt.Point, bool, error) {
	p, ok := h.values[path]
	return p, ok, nil
}

// Object implements script.Host.
func (h *Host) Object(_ context.Context, path string) (*model.Object, error) {
	return h.tree.Get(path), nil
}

// ObjectByID implements script.Host.
func (h *Host) ObjectByID(_ context.Context, id uint64) (*model.Object, error) {
	return h.tree.ByID(id), nil
}

// Children implements script.Host.
func (h *Host) Children(_ context.Context, path string) ([]*model.Object, error) {
	return h.tree.Children(path), nil
}

// Owner implements script.Host.
func (h *Host) Owner(path string) *model.Object { return h.tree.Owner(path) }

// Good is true of whatever is enabled, since nothing runs that could fail.
func (h *Host) Good(_ context.Context, path string) (bool, error) { return h.tree.Enabled(path), nil }

// Library implements script.Host.
func (h *Host) Library(name string) (string, bool) { return h.tree.Library(h.buffer, name) }
