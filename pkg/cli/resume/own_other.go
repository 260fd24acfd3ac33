//go:build !unix

package resume

import "os"

// isOwn holds since Windows gives each user a temporary folder.
func isOwn(os.FileInfo) bool { return true }
