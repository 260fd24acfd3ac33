package ingest

import (
	"cmp"
	"maps"

	"penstock/pkg/model"
	"penstock/pkg/schema"
)

// SuggestUnits replaces the units that a source knows, by path. Stores are told
// them for items that have none in the model, so that no point goes without while the master is away.
func (in *Ingest) SuggestUnits(source uint64, units map[string]string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if maps.Equal(in.units[source], units) {
		return
	}
	if in.units[source] = units; len(units) == 0 {
		delete(in.units, source)
	}
	in.catalog.revision++
}

// withUnits needs mu held.
func (in *Ingest) withUnits(path, properties string) string {
	for _, units := range in.units {
		if units[path] != "" {
			return model.WithUnits(cmp.Or(properties, schema.None), units[path])
		}
	}
	return properties
}
