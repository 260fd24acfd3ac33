package service

import (
	"os/exec"
	"testing"
)

// Chromium gives the path of the browser.
func Chromium(tb testing.TB) string {
	tb.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		missing(tb, "chromium", "install Debian's chromium and fonts-dejavu-core")
	}
	return path
}
