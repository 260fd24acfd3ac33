package lua53_test

import (
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
)

func newState(tb testing.TB, options lua53.Options) *lua53.State {
	s := lua53.New(options)
	tb.Cleanup(s.Close)
	return s
}

func load(tb testing.TB, s *lua53.State, source string) *lua.LFunction {
	tb.Helper()
	p, err := lua53.Compile("test", source)
	if err != nil {
		tb.Fatal(err)
	}
	return s.Load(p)
}

// run gives the results as text, or the error after "error: ".
func run(t *testing.T, s *lua53.State, source string, args ...lua.LValue) string {
	t.Helper()
	results, err := s.Call(t.Context(), load(t, s, source), args...)
	if err != nil {
		return "error: " + err.Error()
	}
	texts := make([]string, len(results))
	for i, v := range results {
		texts[i] = s.ToString(v)
	}
	return strings.Join(texts, " ")
}

// expect runs each source after a preamble, in a state of its own.
func expect(t *testing.T, preamble string, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		if got := run(t, newState(t, lua53.Options{}), preamble+c[0]); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}
