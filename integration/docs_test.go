//go:build cgo

package integration_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"penstock/integration/service"
	buffers "penstock/pkg/buffer"
	"penstock/pkg/cli"
	"penstock/pkg/kind"
	"penstock/pkg/model/modelfile"
)

func readPage(t *testing.T, name string) string {
	content, err := os.ReadFile(name)
	must(t, err)
	return string(content)
}

func blocks(page, language string) (found []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		found = append(found, block[1])
	}
	return found
}

// follow runs a page's commands in a folder beside the checkout's examples, with the files that the page shows, and
// looks for what it says that they print. Each of the page's loopback addresses is replaced: by a given one, or else a free one.
func follow(t *testing.T, page string, addresses map[string]string, env ...string) {
	dir := t.TempDir()
	for _, name := range []string{"proto", "examples"} {
		target, err := filepath.Abs("../" + name)
		must(t, err)
		must(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	page = regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(page, func(address string) string {
		if addresses[address] == "" {
			addresses[address] = service.FreeAddress(t)
		}
		return addresses[address]
	})
	for _, file := range blocks(page, "yaml") {
		if name := regexp.MustCompile(`^# (\S+)\n`).FindStringSubmatch(file); name != nil {
			must(t, os.WriteFile(filepath.Join(dir, name[1]), []byte(file), 0o600))
		}
	}
	script := strings.Join(blocks(page, "sh"), "")
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	out, err := os.Create(filepath.Join(dir, "output")) // and no pipe, which a node left running would hold open
	must(t, err)
	defer out.Close()
	shell := exec.CommandContext(ctx, "bash", "-eu", "-c", script)
	shell.Dir, shell.Env = dir, append([]string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + dir}, env...)
	shell.Stdout, shell.Stderr, shell.SysProcAttr = out, out, &syscall.SysProcAttr{Setpgid: true}
	must(t, shell.Start())
	defer func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }() // there may be none left
	err = shell.Wait()
	printed := readPage(t, out.Name())
	if err != nil {
		t.Fatalf("%v after\n%s", err, printed[max(0, len(printed)-4000):])
	}
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	rest, shown := squeeze(printed), regexp.MustCompile(`(?m)^#> (.*)$`).FindAllStringSubmatch(script, -1)
	for _, want := range shown {
		var found bool
		if _, rest, found = strings.Cut(rest, squeeze(want[1])); !found {
			t.Fatalf("%s is missing from\n%s", want[1], printed)
		}
	}
	if len(shown) == 0 {
		t.Fatal("the page shows no output")
	}
}

func TestTheTutorialWorks(t *testing.T) {
	t.Parallel()
	follow(t, readPage(t, "../docs/tutorial.md"), map[string]string{})
}

func TestTheReadmeTakesAFileToKafka(t *testing.T) {
	t.Parallel()
	kafka := cluster.Get(t)
	_, page, _ := strings.Cut(readPage(t, "../README.md"), "## From a file to Kafka")
	follow(t, page, map[string]string{"127.0.0.1:9092": kafka.Address})
	if records := kafka.Consume("readings"); len(records) != 1 || !strings.Contains(string(records[0].Value), "12.5") {
		t.Fatalf("got %+v", records)
	}
}

// Other pages' examples stand alone, so they are checked and not run.
func TestTheManualsExamplesAndLinksAreSound(t *testing.T) {
	top, _ := filepath.Glob("../*.md")
	pages, _ := filepath.Glob("../docs/*.md")
	moving, _ := filepath.Glob("../docs/moving/*.md")
	for _, name := range slices.Concat(top, pages, moving) {
		page := readPage(t, name)
		for _, text := range blocks(page, "yaml") {
			if regexp.MustCompile(`(?m)^objects:`).MatchString(text) {
				if _, err := modelfile.Read(strings.NewReader(regexp.MustCompile(`script_file: \S+`).ReplaceAllString(text, "script: return")), name); err != nil {
					t.Error(err)
				}
			}
		}
		for _, text := range blocks(page, "lua") {
			if _, err := buffers.Check(&kind.Buffer{Script: text}); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, line := range regexp.MustCompile(`(?m)(?:^|\$ |\$\(|\| )ctl ([^#|)\n]*)`).FindAllStringSubmatch(strings.Join(append(blocks(page, "sh"), blocks(page, "console")...), ""), -1) {
			checkCommand(t, name, strings.Fields(line[1]))
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(page, ""), -1) {
			target := name
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.Contains(anchors(readPage(t, target)), link[2]) {
				t.Errorf("%s: the link %s leads nowhere", name, link[0][1:])
			}
		}
	}
}

func checkCommand(t *testing.T, page string, args []string) {
	cmd, _, err := cli.NewCommand().Find(args)
	if err != nil || cmd.HasSubCommands() && !cmd.Runnable() {
		t.Errorf("%s: ctl %s: %v", page, args, err)
		return
	}
	for _, arg := range args {
		if name, long := strings.CutPrefix(arg, "--"); long && name != "help" && cmd.Flag(strings.Split(name, "=")[0]) == nil {
			t.Errorf("%s: %s has no flag %s", page, cmd.CommandPath(), arg)
		}
	}
}

func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(regexp.MustCompile(`[^\w\- ]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
