//go:build cgo

package integration_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"penstock/integration/python"
	"penstock/integration/service"
	"penstock/integration/site"
)

func TestClientsWorkAsTheManualShows(t *testing.T) {
	t.Parallel()
	interpreter, web := python.Interpreter(t), service.FreeAddress(t)
	grpcurl, err := site.Output(exec.Command("go", "-C", "../tools/grpcurl", "tool", "-n", "grpcurl"))
	must(t, err)
	s, err := site.Start(bin, t.TempDir(), "--http", web)
	must(t, err)
	t.Cleanup(s.Close)
	page := readPage(t, "../docs/pushing.md")
	if !slices.Contains(blocks(page, "python"), readPage(t, "../examples/python/push.py")) {
		t.Error("the page differs from examples/python/push.py")
	}
	path := []string{bin, filepath.Dir(interpreter), filepath.Dir(strings.TrimSpace(grpcurl)), os.Getenv("PATH")}
	for _, page := range []string{page, readPage(t, "../docs/api.md")} {
		follow(t, page, map[string]string{"127.0.0.1:7420": s.Master.Address, "127.0.0.1:8420": web}, "PATH="+strings.Join(path, ":"), "PENSTOCK_CONTEXT="+s.ContextFile)
	}
	for item, want := range map[string]string{"pump1/mode": `"auto"`, "pump2/flow": "99.9", "pump3/level": "0.7", "pump4/starts": "7", "pump5/flow": "12.5"} {
		if got, err := s.Ctl("read", item); err != nil || !strings.Contains(got, " "+want+" ") {
			t.Errorf("%s is %s%v, want %s", item, got, err, want)
		}
	}
}
