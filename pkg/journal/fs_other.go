//go:build !linux && !windows

package journal

import "math"

// Free implements FS. Here a full disk shows only as a failed write.
func (Dir) Free() (int64, error) { return math.MaxInt64, nil }
