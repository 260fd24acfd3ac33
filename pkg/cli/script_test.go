package cli

import (
	"os"
	"strings"
	"testing"

	"penstock/pkg/program"

	"github.com/spf13/cobra"
)

// inScriptFolder moves the test to a folder that holds the files.
func inScriptFolder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func runScriptTest(t *testing.T, input, arguments string) (status int, stdout, stderr string) {
	var out, errOut strings.Builder
	root := &cobra.Command{Use: "ctl"}
	root.AddCommand(new(app).scriptCommand())
	root.SetArgs(strings.Fields("script test " + arguments))
	root.SetIn(strings.NewReader(input))
	root.SetOut(&out)
	root.SetErr(&errOut)
	return program.Execute(t.Context(), root), out.String(), errOut.String()
}

const (
	scriptPoints = "time,flow\n2026-03-01T08:00:00Z,1.5\n2026-03-01T08:00:01Z,2.5\n"
	scriptSender = `local iter, sink = ...
		for saf_id, _, v in iter() do assert(sink:SEND(v)); iter:ack(saf_id) end`
)

func TestScriptTestShowsOnlyWhatIsPrinted(t *testing.T) {
	inScriptFolder(t, map[string]string{"s.lua": `print(1, "a"); print("two\nlines")`})
	if status, out, errOut := runScriptTest(t, "", "s.lua"); status != 0 || out != "1\ta\ntwo\nlines\n" || errOut != "" {
		t.Fatalf("status %d, output %q, errors %q", status, out, errOut)
	}
}

func TestScriptTestReadsAModelAndAPipe(t *testing.T) {
	inScriptFolder(t, map[string]string{
		"s.lua": `for _, prp_id, v, _, t in (...)() do print(syslib.getobject(prp_id).units, v, t, syslib.getselfpath()) end`,
		"m.yaml": `objects:
  - {path: /System/Core/Line/flow, kind: Item, units: l/s}
  - {path: /System/Core/B, kind: Buffer}`,
	})
	status, out, errOut := runScriptTest(t, `{"item": "flow", "value": 1.5}`,
		"s.lua --model m.yaml --points - --under /System/Core/Line --now 1970-01-01T00:00:01Z")
	if status != 0 || out != "l/s\t1.5\t1000\t/System/Core/B\n" || !strings.Contains(errOut, "0 of 1 point acknowledged in 1 call") {
		t.Fatalf("status %d, output %q, errors %q", status, out, errOut)
	}
}

func TestScriptTestExpectations(t *testing.T) {
	inScriptFolder(t, map[string]string{"s.lua": scriptSender, "p.csv": scriptPoints, "other.csv": strings.Replace(scriptPoints, "2.5", "3.5", 1)})
	for _, step := range []struct {
		arguments string
		status    int
		message   string
	}{
		{"--points p.csv --expect want.txt", 1, "add --update"},
		{"--points p.csv --expect want.txt --update", 0, "2 of 2 points acknowledged"},
		{"--points p.csv --expect want.txt", 0, "2 sent"},
		{"--points p.csv --expect want.txt --call-items 1 --restart --idle", 0, "in 3 calls"},
		{"--points other.csv --expect want.txt", 1, "want.txt: line 3 differs\n  expected: sent: 2.5\n  got:      sent: 3.5"},
		{"--points p.csv --sink-fails-after 1", 1, "broker is down"},
		{"--points p.csv --sink-fails-after 1 --expect want.txt", 1, "got:      failed: "},
		{"--points p.csv --sink-fails-after 1 --expect want.txt --update", 0, "1 of 2"},
		{"--points p.csv --sink-fails-after 1 --expect want.txt", 0, "1 of 2"},
	} {
		if status, _, errOut := runScriptTest(t, "", "s.lua "+step.arguments); status != step.status || !strings.Contains(errOut, step.message) {
			t.Fatalf("%s: status %d, errors %q", step.arguments, status, errOut)
		}
	}
}

func TestScriptTestReadsFilesSavedOnWindows(t *testing.T) {
	utf16 := func(ascii string) string { return "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00" }
	inScriptFolder(t, map[string]string{"s.lua": utf16("print(1)\r\n"), "wide.txt": utf16("1\r\n"), "marked.txt": "\ufeff1\r\n\r\n"})
	for _, expected := range []string{"wide.txt", "marked.txt"} {
		if status, out, errOut := runScriptTest(t, "", "s.lua --expect "+expected); status != 0 || out != "1\n" {
			t.Errorf("%s: status %d, output %q, errors %q", expected, status, out, errOut)
		}
	}
}

func TestScriptTestRefusesBadInput(t *testing.T) {
	inScriptFolder(t, map[string]string{
		"s.lua": `print("ran")`, "bad.lua": "\nx = = 1", "bad.csv": scriptPoints + "yesterday,1\n",
		"bad.yaml": "objects:\n  - {path: /System/Core/x, kind: Itme}", "latin1.lua": "print('\xb0C')",
	})
	for arguments, message := range map[string]string{
		"latin1.lua":                       "latin1.lua: the text is not UTF-8",
		"none.lua":                         "none.lua",
		"bad.lua --expect w.txt --update":  "script:2:",
		"s.lua --points bad.csv":           "bad.csv: line 4",
		"s.lua --model bad.yaml":           "bad.yaml:2",
		"s.lua --update":                   "needs --expect",
		"s.lua --call-items 0":             "at least 1",
		"s.lua --now today":                "write a time",
		"s.lua --under pump":               "must start with /",
		"s.lua --buffer /System/Core/Test": "exists already",
	} {
		if status, out, errOut := runScriptTest(t, "", arguments); status != 1 || out != "" || !strings.Contains(errOut, message) {
			t.Errorf("%s: status %d, output %q, errors %q", arguments, status, out, errOut)
		}
	}
}
