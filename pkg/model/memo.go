package model

import "penstock/pkg/kind"

// memo keeps the latest results of a pure function. Most objects of a large change have the same properties as others.
type memo[K comparable, V any] struct{ known map[K]V }

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	const remembered = 4096
	if value, ok := m.known[key]; ok {
		return value, nil
	}
	value, err := compute()
	if err == nil {
		if m.known == nil || len(m.known) == remembered {
			m.known = map[K]V{}
		}
		m.known[key] = value
	}
	return value, err
}

// Checker checks the properties of many objects. Its zero value is ready.
type Checker struct{ valid memo[specKey, struct{}] }

// Check says why a kind of object cannot have these properties.
func (c *Checker) Check(k kind.Name, properties string) error {
	_, err := c.valid.get(specKey{k, properties}, func() (struct{}, error) {
		_, err := decode(k, properties)
		return struct{}{}, err
	})
	return err
}
