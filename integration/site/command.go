package site

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Command prepares a program in bin, without the caller's PENSTOCK_* variables.
func Command(bin, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(bin, program), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PENSTOCK_") })
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// Output runs a command and gives its standard output. If it fails, the error
// holds its standard error and wraps an [exec.ExitError].
func Output(cmd *exec.Cmd) (string, error) {
	runtime.LockOSThread() // the child dies with this thread
	defer runtime.UnlockOSThread()
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), exit, strings.TrimSpace(string(exit.Stderr)))
	}
	return string(out), err
}
