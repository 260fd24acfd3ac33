package model

import (
	"encoding/json"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	nodev1 "penstock/proto/penstock/node/v1"
)

// WithUnits gives an item's properties with those units, unless they have some.
func WithUnits(properties, units string) string {
	var item struct {
		Units string `json:"units"`
	}
	if json.Unmarshal([]byte(properties), &item) != nil || item.Units != "" {
		return properties
	}
	item.Units = units
	patch, _ := json.Marshal(item) // a string always has a JSON form
	if merged, err := schema.Merge(properties, string(patch)); err == nil {
		return merged
	}
	return properties
}

// fillUnits gives units to those of a component's items, at any depth, that have none.
func (d *draft) fillUnits(component *Object, all []*nodev1.ItemUnits) error {
	for _, one := range all {
		if o := d.Get(one.GetPath()); o != nil && o.Kind == kind.ItemKind && Within(o.Path, component.Path) {
			if _, err := d.update(o, o.Kind, WithUnits(o.Properties, one.Units)); err != nil {
				return err
			}
		}
	}
	return nil
}
