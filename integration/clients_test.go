//go:build cgo

package integration_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"penstock/integration/python"
	"penstock/integration/service"
	"penstock/integration/site"
)

// TestClientsWorkAsTheManualShows runs the shell blocks of a page in order. A comment that starts with "#>" is part of their output.
func TestClientsWorkAsTheManualShows(t *testing.T) {
	t.Parallel()
	interpreter, dir, web := python.Interpreter(t), t.TempDir(), service.FreeAddress(t)
	grpcurl, err := site.Output(exec.Command("go", "-C", "../tools/grpcurl", "tool", "-n", "grpcurl"))
	must(t, err)
	s, err := site.Start(bin, t.TempDir(), "--http", web)
	must(t, err)
	t.Cleanup(s.Close)
	root, err := filepath.Abs("..")
	must(t, err)
	for _, name := range []string{"proto", "examples"} {
		must(t, os.Symlink(filepath.Join(root, name), filepath.Join(dir, name)))
	}
	page, pageErr := os.ReadFile("../docs/pushing.md")
	example, exampleErr := os.ReadFile("../examples/python/push.py")
	must(t, errors.Join(pageErr, exampleErr))
	if !strings.Contains(string(page), "```python\n"+string(example)+"```") {
		t.Error("the page differs from examples/python/push.py")
	}

	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		script += block[1]
	}
	shell := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", strings.NewReplacer("127.0.0.1:7420", s.Master.Address, "127.0.0.1:8420", web).Replace(script))
	path := []string{bin, filepath.Dir(interpreter), filepath.Dir(strings.TrimSpace(grpcurl)), os.Getenv("PATH")}
	shell.Dir, shell.Env = dir, []string{"PATH=" + strings.Join(path, ":"), "PENSTOCK_CONTEXT=" + s.ContextFile, "HOME=" + dir}
	out, err := site.Output(shell)
	must(t, err)
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	rest, shown := squeeze(out), regexp.MustCompile(`(?m)^#> (.*)$`).FindAllStringSubmatch(script, -1)
	for _, want := range shown {
		var found bool
		if _, rest, found = strings.Cut(rest, squeeze(want[1])); !found {
			t.Fatalf("%s is missing from\n%s", want[1], out)
		}
	}
	if len(shown) == 0 {
		t.Error("the page shows no output")
	}
	for item, want := range map[string]string{"pump1/mode": `"auto"`, "pump2/flow": "99.9", "pump3/level": "0.7", "pump4/starts": "7", "pump5/flow": "12.5"} {
		if got, err := s.Ctl("read", item); err != nil || !strings.Contains(got, " "+want+" ") {
			t.Errorf("%s is %s%v, want %s", item, got, err, want)
		}
	}
}
