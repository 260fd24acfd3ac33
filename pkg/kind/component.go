package kind

import "fmt"

// Component is a connector's spec, and part of a core's.
type Component struct {
	Common
	Journal      Journal `json:"journal" doc:"The log on disk that holds points until their stores acknowledge them."`
	CreateItems  bool    `json:"create_items" default:"true" doc:"Whether a push to an unknown name creates the item."`
	MemoryBudget Size    `json:"memory_budget" default:"64MiB" min:"1MiB" doc:"Memory for points in transit on the node."`
	Link         Link    `json:"link" doc:"The connection to the parent. The master has none."`
}

// Link limits a component's connection to its parent.
type Link struct {
	MaxBandwidth Size `json:"max_bandwidth" default:"0" doc:"Bytes a second that the link may carry in each direction, from 1kB up; 0 for no limit."`
}

// Validate refuses a cap under which not even the change that lifts it would get through in good time.
func (l Link) Validate() error {
	if l.MaxBandwidth != 0 && l.MaxBandwidth < 1000 {
		return fmt.Errorf("max_bandwidth (%s) is in bytes a second, and must be at least 1kB, or 0 for no limit", l.MaxBandwidth)
	}
	return nil
}

// DropOldest is the value of Journal.WhenFull that gives up on old points to accept new ones.
const DropOldest = "drop_oldest"

// Journal limits a component's log.
type Journal struct {
	MaxSize  Size   `json:"max_size" default:"20GiB" min:"256KiB" doc:"Size at which the journal is full."`
	WhenFull string `json:"when_full" default:"refuse" enum:"refuse,drop_oldest" doc:"Whether a full journal or disk refuses new points, or makes room by dropping the oldest, which the ledger counts."`
}

// Core is the spec of the master and of a local core.
type Core struct {
	Component
	DataStoreSets []DataStoreSet `json:"data_store_sets" doc:"Sets that the archive property can name, on this core and below it."`
}

// Validate refuses two sets of one name.
func (c Core) Validate() error {
	seen := map[string]bool{}
	for _, set := range c.DataStoreSets {
		if seen[set.Name] {
			return fmt.Errorf("data_store_sets has two sets named %q", set.Name)
		}
		seen[set.Name] = true
	}
	return nil
}

// DataStoreSet is a named list of stores.
type DataStoreSet struct {
	Name        string   `json:"name" required:"true" doc:"What the archive property calls the set."`
	Description string   `json:"description" doc:"What the set is for."`
	Stores      []string `json:"stores" doc:"Full paths of the stores, each of which must acknowledge a point before it is released."`
}

// Validate refuses the reserved name, and a store listed twice.
func (s DataStoreSet) Validate() error {
	if s.Name == NoArchive {
		return fmt.Errorf("the name %q is reserved for items that are not stored", NoArchive)
	}
	seen := map[string]bool{}
	for _, store := range s.Stores {
		if seen[store] {
			return fmt.Errorf("%s is listed twice", store)
		}
		seen[store] = true
	}
	return nil
}
