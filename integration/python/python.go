// Package python runs tests' scripts in the virtual environment that fetch.sh
// makes from requirements.txt, to check Penstock against independent clients.
package python

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed" // for the requirements
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

//go:embed requirements.txt
var requirements []byte

// patience is long because tests share slow machines.
const patience = 2 * time.Minute

// Interpreter gives the environment's python. Without one the test skips, or fails in CI.
func Interpreter(tb testing.TB) string {
	tb.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		tb.Fatal(err)
	}
	digest := sha256.Sum256(requirements)
	python := filepath.Join(cache, "penstock", fmt.Sprintf("python-%x", digest[:6]), "bin", "python")
	if _, err := os.Stat(python); err != nil {
		stop := tb.Skip
		if os.Getenv("CI") == "true" {
			stop = tb.Fatal
		}
		stop("the Python environment is missing: install Python 3.11 or later (Debian: python3-venv) and run integration/python/fetch.sh")
	}
	return python
}

// Run gives a script's standard output, or fails the test with its standard error.
func Run(tb testing.TB, script string, stdin []byte, args ...string) []byte {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	// The flags ignore the user's PYTHON variables and packages, and leave no bytecode beside the script.
	cmd := exec.CommandContext(ctx, Interpreter(tb), append([]string{"-E", "-s", "-B", "-X", "utf8", script}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%s: %v\n%s", script, err, &stderr)
	}
	return stdout
}
