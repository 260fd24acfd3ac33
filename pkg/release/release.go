// Package release names the build.
package release

import "cmp"

// version is set by the linker, as the Makefile does.
var version string

// Version is that of the program, or "devel".
func Version() string { return cmp.Or(version, "devel") }
