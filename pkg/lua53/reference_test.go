package lua53_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"penstock/pkg/lua53"
)

type program struct{ name, source string }

// TestAgreesWithLua53 runs the programs in testdata/programs, where blank lines separate them.
func TestAgreesWithLua53(t *testing.T) {
	files, err := filepath.Glob("testdata/programs/*.lua.txt")
	if err != nil {
		t.Fatal(err)
	}
	var programs []program
	for _, file := range files {
		line := 1
		for source := range strings.SplitSeq(readFile(t, file), "\n\n") {
			programs = append(programs, program{fmt.Sprintf("%s:%d", file, line), source})
			line += strings.Count(source, "\n") + 2
		}
	}
	if len(programs) < 300 {
		t.Errorf("found only %d programs", len(programs))
	}
	for i, output := range compareWithReference(t, programs) {
		// A typing mistake in a program would be refused by both, and prove nothing.
		if strings.HasPrefix(output, "refused") != strings.Contains(programs[i].name, "refused") {
			t.Errorf("%s gave %s", programs[i].name, output)
		}
	}
}

func readFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// compareWithReference gives the reference's outputs.
func compareWithReference(t *testing.T, programs []program) []string {
	t.Helper()
	source := readFile(t, "testdata/prelude.lua")
	outputs := runReference(t, source, programs)
	prelude, err := lua53.Compile("prelude", source)
	if err != nil {
		t.Fatal(err)
	}
	failures := 0
	for i, p := range programs {
		got, want := strings.Split(runOurs(t, prelude, p.source), "\n"), strings.Split(outputs[i], "\n")
		got, want = append(got, "(the end)"), append(want, "(the end)")
		for line := range min(len(got), len(want)) {
			if got[line] != want[line] {
				t.Errorf("%s, line %d of the output:\n got %.500s\nwant %.500s\n%.3000s", p.name, line+1, got[line], want[line], p.source)
				failures++
				break
			}
		}
		if failures == 10 {
			t.Fatal("too many differences")
		}
	}
	return outputs
}

func runReference(t *testing.T, prelude string, programs []program) (outputs []string) {
	t.Helper()
	path, err := exec.LookPath("lua5.3")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal("install Debian's lua5.3:", err)
	} else if err != nil {
		t.Skip("install Debian's lua5.3 to run this test")
	}
	var input []byte
	for _, p := range append([]program{{source: prelude}}, programs...) {
		input = append(binary.LittleEndian.AppendUint32(input, uint32(len(p.source))), p.source...)
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), path, "testdata/reference.lua")
	command.Env, command.Stdin, command.Stderr = []string{"TZ=UTC"}, bytes.NewReader(input), &stderr
	stream, err := command.Output()
	if err != nil {
		t.Fatalf("lua5.3: %v: %s", err, &stderr)
	}
	for range programs {
		end := 4 + binary.LittleEndian.Uint32(stream)
		outputs, stream = append(outputs, string(stream[4:end])), stream[end:]
	}
	return outputs
}

func runOurs(t *testing.T, prelude *lua53.Program, source string) string {
	t.Helper()
	p, err := lua53.Compile("test", source)
	if err != nil {
		where, _, _ := strings.Cut(err.Error(), ": ")
		return "refused at " + where
	}
	var lines []string
	s := lua53.New(lua53.Options{Timeout: time.Minute, Print: func(line string) { lines = append(lines, line) }})
	defer s.Close()
	if _, err := s.Call(t.Context(), s.Load(prelude)); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Call(t.Context(), s.L.GetGlobal("try"), s.Load(p)); err != nil {
		lines = append(lines, "ended: "+err.Error())
	}
	return strings.Join(lines, "\n")
}

// numbered repeats a text, with 1, 2, ... in place of each $.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.ReplaceAll(format, "$", fmt.Sprint(i+1)))
	}
	return text.String()
}

// TestLargeProgramsAgreeWithLua53 passes the sizes at which gopher-lua compiles differently.
func TestLargeProgramsAgreeWithLua53(t *testing.T) {
	t.Parallel()
	var programs []program
	for i, source := range []string{
		"local t = {}" + numbered(" t.k$ = $.5", 600) + " function t:last(x) return x & 7 end return t:last(9007199254740993), t.k600 + 0.25, t",
		"local t = {" + numbered("true, ", 26_000) + "'last'} return #t, t[#t]",
		"return {" + numbered("[$ * 3] = $, k$ = $, ", 400) + "}",
		"local n = 555; if n == 0 then " + numbered("elseif n == $ then return $ ", 1000) + "end",
		numbered("local v$ = $ ", 150) + "return function() return 0" + numbered(" + v$", 150) + " end == nil, v1, v150",
		numbered("g$ = $.5 ", 300) + "local s = 'a' return g300 == 300.5, g1 < 299.5, s:upper(), s.nothing == nil",
		"local s = 's'; return s" + numbered(" .. $ .. s", 70),
		"local n = 1; return n" + numbered(" + n", 1000) + ", n" + numbered(" | $", 100),
		"local n = 0; for _ = 1, 2 do " + numbered("if n < $ then n = n + 1 end ", 2000) + "end return n",
	} {
		programs = append(programs, program{fmt.Sprint("program ", i), source})
	}
	for i, output := range compareWithReference(t, programs) {
		if !strings.HasPrefix(output, "true") {
			t.Errorf("program %d gave %s", i, output)
		}
	}
}
