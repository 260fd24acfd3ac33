package ingest

import (
	"fmt"
	"slices"

	"penstock/pkg/model"
)

// written is where a point of an item goes that no input has read, or why it is refused.
type written struct {
	route   *route
	refusal error
}

// writtenRoute adds to an item's route the Kafka inputs that produce what is written to it.
func (c *catalog) writtenRoute(path string, own *route) *written {
	inputs, err := model.Producers(c.tags, path)
	if len(inputs) == 0 && err == nil {
		return nil
	}
	stores := slices.Concat(own.stores, inputs)
	slices.Sort(stores)
	name := fmt.Sprint("\x00", stores) // which no set has
	if c.routes[name] == nil {
		c.routes[name] = c.newRoute(stores)
		c.routes[name].lanes = slices.Concat(own.lanes, inputs)
	}
	return &written{c.routes[name], err}
}

// routeOf gives the route of a point, by whether an input has read it.
func (it *item) routeOf(sourced bool) *route {
	if it.written != nil && !sourced {
		return it.written.route
	}
	return it.route
}
