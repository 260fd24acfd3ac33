//go:build unix

package resume

import (
	"os"
	"syscall"
)

func isOwn(info os.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }
