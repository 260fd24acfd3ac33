package kind

import (
	"fmt"
	"time"
)

// ExpiryDelay is how long an archive waits before each deletion of its expired points.
const ExpiryDelay = 15 * time.Minute

// Archive is a store that keeps history.
type Archive struct {
	Common
	Store
	Retention    time.Duration `json:"retention" default:"0s" min:"0s" doc:"Age at which points are deleted, by their own time, such as 365d for a year; 0s keeps everything."`
	MinFreeSpace Size          `json:"min_free_space" default:"1GiB" doc:"Free space on the host's disk below which the embedded back end takes no points, so that they wait in their journals."`
	MongoDB      *MongoDB      `json:"mongodb" doc:"Keep the points in MongoDB, and not on the host's disk. Those stored so far stay where they are, and are no longer shown."`
	Limits       Limits        `json:"limits" doc:"When points are written and how many wait for it, counted per source."`
}

// Embedded reports whether the points are kept in the host's data folder.
func (a Archive) Embedded() bool { return a.MongoDB == nil }

// Validate refuses a retention that is more likely a slip of the unit than a wish.
func (a Archive) Validate() error {
	if a.Retention != 0 && a.Retention < time.Hour {
		return fmt.Errorf("retention (%s) must be at least 1h, or 0s to keep everything: m stands for minutes", a.Retention)
	}
	return nil
}
