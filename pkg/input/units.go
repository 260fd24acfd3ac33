package input

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

const (
	// unitsSize bounds one call to the master.
	unitsSize     = 1 << 20
	unitsPatience = 30 * time.Second
)

// SetUnits says which units upstream has, by the names of items, in place of what it said before.
// Items that have none get them, and those that have others keep theirs, with a warning.
func (f *Feed) SetUnits(byName map[string]string) {
	byPath, self := map[string]string{}, f.in.path()
	reach := f.in.env.Router.Model.Tree().Reach(self)
	for name, units := range byName {
		if path, err := model.Resolve(self, name); err == nil && model.Within(path, reach) {
			byPath[path] = units
		}
	}
	f.in.env.Router.Ingest.SuggestUnits(f.in.id, byPath)
	if f.units.Swap(&byPath) == nil {
		f.running.Go(f.registerUnits)
	}
}

// registerUnits follows the model, since an item enters it only after its first point.
func (f *Feed) registerUnits() {
	router := f.in.env.Router
	defer router.Ingest.SuggestUnits(f.in.id, nil)
	var seenTree *model.Tree
	var seenUnits *map[string]string
	for tick := time.Tick(250 * time.Millisecond); ; {
		if tree, units := router.Model.Tree(), f.units.Load(); tree != seenTree || units != seenUnits {
			if f.fillUnits(tree, *units) == nil { // the node's own status says so if the master is away
				seenTree, seenUnits = tree, units
			}
		}
		select {
		case <-f.writing.Done():
			return
		case <-tick:
		}
	}
}

func (f *Feed) fillUnits(tree *model.Tree, units map[string]string) error {
	var req nodev1.RegisterRequest
	size, differing := 0, map[string]string{}
	for path, upstream := range units {
		o := tree.Get(path)
		if o == nil || o.Kind != kind.ItemKind {
			continue
		}
		if own := o.Spec.(*kind.Item).Units; own == "" && size < unitsSize {
			req.Units, size = append(req.Units, &nodev1.ItemUnits{Path: path, Units: upstream}), size+len(path)+len(upstream)
		} else if own != "" && own != upstream {
			differing[path] = own
		}
	}
	warning := ""
	if len(differing) > 0 {
		path := slices.Min(slices.Collect(maps.Keys(differing)))
		warning = fmt.Sprintf("items have other units than their source (%d), such as %s: %q here and %q there", len(differing), path, differing[path], units[path])
	}
	if f.Warn("units", warning); len(req.Units) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(f.writing, unitsPatience)
	defer cancel()
	_, err := nodev1.NewMasterServiceClient(f.in.env.Router.Conn(model.MasterID)).Register(ctx, &req)
	return err
}
