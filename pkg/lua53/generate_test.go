package lua53_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var generated = flag.Int("generated", 150, "programs of each generated kind to compare with lua5.3")

func TestGeneratedProgramsAgreeWithLua53(t *testing.T) {
	for name, write := range map[string]func(*generator) string{
		"control":      (*generator).control,
		"constructors": (*generator).constructor,
		"tables":       repeated(1, (*generator).tableHistory),
		"fields":       (*generator).fieldHistory,
		"lists":        (*generator).listHistory,
		"integers":     repeated(10, (*generator).integerCall),
		"formats":      repeated(10, (*generator).formatCall),
		"patterns":     repeated(10, (*generator).patternCall),
		"packing":      repeated(5, (*generator).packCall),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			programs := make([]program, *generated)
			for seed := range programs {
				g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
				programs[seed] = program{fmt.Sprint("seed ", seed), write(g)}
			}
			// A program that both refuse, or that fails early in both, proves little.
			for seed, output := range compareWithReference(t, programs) {
				if last := output[strings.LastIndex(output, "\n")+1:]; !strings.HasPrefix(last, "true") {
					t.Fatalf("seed %d ended with %s:\n%s", seed, last, programs[seed].source)
				}
			}
		})
	}
}

// generator writes programs whose output Lua 5.3 defines, and that stay clear of
// the documented differences.
type generator struct {
	*rand.Rand
	names int
	scope
}

// scope is what a statement may use. Numbers are small integers, and functions
// with effects are called only as statements, so the order of evaluation never shows.
type scope struct {
	numbers, values, functions []string
	labels                     []string // ahead, at the end of enclosing blocks
	inLoop, inFunction         bool
}

func repeated(count int, write func(*generator) string) func(*generator) string {
	return func(g *generator) string { return g.list(count, "\n", func() string { return write(g) }) }
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) list(count int, separator string, item func() string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

func (g *generator) name() string {
	g.names++
	return fmt.Sprint("v", g.names)
}

// expand picks a template and fills in each of its holes: N is a number, V any
// value, @ and $ are variables that hold them, and B is a block.
func (g *generator) expand(depth int, templates ...string) string {
	var text strings.Builder
	for _, c := range g.pick(templates...) {
		switch c {
		case 'N':
			text.WriteString(g.number(depth - 1))
		case 'V':
			text.WriteString(g.value(depth - 1))
		case '@':
			text.WriteString(g.pick(g.numbers...))
		case '$':
			text.WriteString(g.pick(g.values...))
		case 'B':
			text.WriteString(g.block(depth - 1))
		default:
			text.WriteRune(c)
		}
	}
	return text.String()
}

func (g *generator) number(depth int) string {
	if depth <= 0 || g.IntN(4) == 0 {
		return g.expand(0, "@", "@", "@", "0", "1", "7", "(-3)", "255")
	}
	return g.expand(depth, "(N + N)", "(N - N)", "(N * N % 1009)", "(N // 3)", "(N % 7)", "(N & N)", "(N | N)", "(N ~ N)",
		"(~N)", "(- N)", "(N >> 1 & 1023)", "(V and N or N)", "id(N)", "#{N, N}", "select('#', V, V)", "({N, N})[2]", "({k = N}).k")
}

func (g *generator) value(depth int) string {
	if depth <= 0 || g.IntN(5) == 0 {
		return g.expand(0, "$", "$", "$", "$", "@", "nil", "true", "false", "'s'", "2", "9007199254740993")
	}
	return g.expand(depth, "(V and V)", "(V or V)", "(V and V or V)", "(V or V and V)", "((V or V) and V)", "(not V)",
		"(V == V)", "(V ~= V)", "($ == nil)", "(N < N)", "(N >= N)", "N", "id(V)", "(id(V, V))", "t[N % 5]", "(N .. 'x' .. N)", "(...)", "o:id(V)")
}

func (g *generator) control() string {
	g.numbers, g.values = []string{"a", "b", "g", "t.n"}, []string{"x", "y", "h", "t.v"}
	return "local function id(...) return ... end\nlocal o = {id = function(_, v) return v end}\n" +
		"local a, b, x, y, t, kept = 1, 2, nil, 'y', {n = 4}, {}\ng = 3\n" +
		g.list(3, "\n", func() string { return "do " + g.block(4) + " end" }) +
		"\nfor _, f in ipairs(kept) do print(f()) end\nreturn a, b, x, y, g, h, t"
}

func (g *generator) block(depth int) string {
	outer := g.scope
	defer func() { g.scope = outer }()
	ending := ""
	if g.IntN(3) == 0 {
		label := g.name()
		g.labels, ending = append(slices.Clip(g.labels), label), " ::"+label+"::"
	}
	return g.list(1+g.IntN(4), ";\n", func() string { return g.statement(depth) }) + ending
}

func (g *generator) statement(depth int) string {
	switch kind := g.IntN(16); {
	case kind < 2:
		n, v, values := g.name(), g.name(), g.expand(3, "N", "N, V", "N, V, V", "id(N, V)", "N, ...")
		g.numbers, g.values = append(slices.Clip(g.numbers), n), append(slices.Clip(g.values), v)
		return fmt.Sprintf("local %s, %s = %s", n, v, values)
	case kind < 3 && len(g.labels) > 0:
		return g.expand(3, "if V then goto "+g.pick(g.labels...)+" end")
	case kind < 4 && g.inLoop:
		return g.expand(3, "if V then break end", "do break end")
	case kind < 5 && g.inFunction:
		return g.expand(3, "if V then return V, V end", "if V then error({N}) end", "if V then return id(V) end", "if V then local _ = {} + 1 end")
	case kind < 7 && len(g.functions) > 0:
		return g.expand(3, "print(pcall("+g.pick(g.functions...)+", N, V, V) == true)")
	case kind < 8:
		n := g.pick(g.numbers...)
		return g.expand(2, "kept[#kept % 20 + 1] = function(...) "+n+" = N % 100; return "+n+", V end")
	case kind < 12 || depth <= 0:
		return g.expand(4, "@ = N % 100", "$ = V", "@, $ = N % 100, V", "$, @ = V, @", "t[N % 5] = V", "print(V, V)", "print(@, $)",
			"a, b = b, a", "x, y, t.v = y, t.v, x", "x, y = id(V)")
	case kind < 13:
		return g.function(depth)
	case kind < 14:
		return g.expand(depth, "if V then B end", "if V then B else B end", "if V then B elseif V then else B end", "do B end")
	}
	return g.loop(depth)
}

func (g *generator) function(depth int) string {
	outer, f, n, v := g.scope, g.name(), g.name(), g.name()
	g.scope = scope{numbers: append(slices.Clip(g.numbers), n), values: append(slices.Clip(g.values), v), inFunction: true}
	body := g.block(depth - 1)
	g.scope = outer
	g.functions = append(slices.Clip(g.functions), f)
	return fmt.Sprintf("local function %s(%s, %s, ...) %s end", f, n, v, body)
}

func (g *generator) loop(depth int) string {
	outer, i, count := g.scope, g.name(), g.name()
	defer func() { g.scope = outer }()
	condition := g.value(2)
	g.numbers = append(slices.Clip(g.numbers), i)
	step := fmt.Sprintf("%s = %[1]s + 1; local %s = %[1]s; ", count, i)
	if g.IntN(5) == 0 {
		return g.expand(depth, "do local "+count+" = 0 ::again"+i+":: "+step+"do B end if "+count+" < 3 then goto again"+i+" end end")
	}
	g.inLoop = true
	return g.expand(depth,
		"for "+i+" = 1, 3 do B end",
		"for _, "+i+" in ipairs({4, 5}) do B end",
		"do local "+count+" = 0; while "+condition+" and "+count+" < 3 do "+step+"B end end",
		"do local "+count+" = 0; repeat "+step+"do B end until V or "+count+" > 2 end")
}

// constructor crosses the batches in which gopher-lua stores list items.
func (g *generator) constructor() string {
	keyed := g.IntN(3) * 10
	count := []int{g.IntN(15), 48 + g.IntN(5), 98 + g.IntN(5), g.IntN(400)}[g.IntN(4)]
	fields := g.list(count, "", func() string {
		if name := g.name(); g.IntN(100) < keyed {
			return g.pick(name+" = id(1, 2), ", "[1000 + "+name[1:]+"] = 'far'; ", "['"+name+"' .. 1] = ..., ")
		}
		return g.pick("1, ", "'s', ", "id(3, 4), ", "id and 5, ", "{6}, ", "false, ")
	})
	return "local function id(...) return ... end\nlocal t = {" + fields + g.pick("", "id(7, 8, 9)", "id()", "k = id(7, 8)", "(id(7, 8))") + "}\nreturn #t, t"
}

// tableHistory moves keys in and out of a table's array.
func (g *generator) tableHistory() string {
	steps := g.list(25, "\n", func() string {
		low := 1 + g.IntN(1<<g.IntN(9))
		high := low + g.IntN(1<<g.IntN(9))
		return fmt.Sprintf(g.pick(
			"for i = %d, %d do t[i] = i end", "for i = %[2]d, %[1]d, -1 do t[i] = -i end", "for i = %d, %d do t[i] = nil end",
			"for i = 1, %[2]d do t[i] = %[1]d end", "for i = %d, %d, 9 do t[i], t['k' .. i] = 0, i end",
			"for k, v in pairs(t) do if v < %d or v > %d then t[k] = nil end end",
		), low, high) + " check()"
	})
	return `local t = {}
		local function check()
			local count, sum = 0, 0
			for k, v in pairs(t) do count, sum = count + 1, sum + v; assert(t[k] == v) end
			print(count, sum, t[#t + 1] == nil, #t == 0 or t[#t] ~= nil)
		end
		` + steps + "\nreturn t"
}

// fieldHistory crosses the size at which a table's fields go into maps.
func (g *generator) fieldHistory() string {
	keys := 2 + g.IntN(12)
	steps := g.list(60, "\n", func() string {
		key := fmt.Sprintf(g.pick("t.k%d", "t['k' .. %d]", "t[%d]", "t[%d.5]", "t[%d << 60]"), g.IntN(keys))
		return g.pick(key+" = 1", key+" = {}", key+" = false", key+" = nil", "print("+key+")", "print(t)", "drain()", "setmetatable({}, t)")
	})
	return "local t = " + g.pick("{}", "{k0 = 1, k1 = nil}", "{1, k1 = 2, [3] = 3}") + `
		local function drain()
			local copy = {}
			for k, v in next, t do copy[k] = v end
			while next(t) do t[next(t)] = nil end
			for k, v in pairs(copy) do t[k] = v end
		end
		` + steps + "\nreturn t"
}

// listHistory shifts the items of a list, which has no gaps.
func (g *generator) listHistory() string {
	return "local t = {1, 2, 3}\n" + g.list(30, "\n", func() string {
		return fmt.Sprintf("do local a, b, c = %d, %d, %d; %s end print(#t, t)", g.IntN(99), g.IntN(99), g.IntN(99), g.pick(
			"table.insert(t, a % (#t + 1) + 1, b)", "table.insert(t, 1, b)", "print(table.remove(t, a % (#t + 1) + 1))",
			"table.move(t, a % (#t + 1) + 1, b % (#t + 1), c % (#t + 1) + 1)",
		))
	})
}

func (g *generator) integer() string {
	return fmt.Sprintf("(%#x)", uint64(int64(g.Uint64())>>g.IntN(64)))
}

func (g *generator) integerCall() string {
	a, b := g.integer(), g.integer()
	return fmt.Sprintf("do local a, b = %s, %s; print(a + b | 0, a - b | 0, a * b | 0, a // (b | 1), a %% (b | 1), a & b, a ~ b, ~a, "+
		"a << b %% 70, a >> b %% 70, a < b, a == b, a <= 2^53, math.max(a, b), math.fmod(a, b | 1), a .. '', tonumber(tostring(b))) end", a, b)
}

func (g *generator) formatCall() string {
	flags := g.list(g.IntN(3), "", func() string { return g.pick("-", "+", " ", "0", "#") })
	size := g.pick("", "", "1", "8", "25") + g.pick("", "", ".0", ".1", ".3", ".12")
	verb, value := g.pick("d", "x", "X", "o"), g.integer()
	if g.IntN(3) > 0 {
		verb, value = g.pick("f", "e", "g", "G"), fmt.Sprintf("%.*e", g.IntN(17), g.NormFloat64()*float64(int64(1)<<g.IntN(50))/1e7)
	}
	return fmt.Sprintf("print(('%%%s%s%s'):format(%s))", flags, size, verb, value)
}

func (g *generator) pattern(depth int) string {
	return g.list(1+g.IntN(3), "", func() string {
		switch kind := g.IntN(10); {
		case kind < 2 && depth > 0:
			return "(" + g.pattern(depth-1) + ")"
		case kind < 3:
			return g.pick("()", "%b()", "%f[%w]", "%f[^a]")
		}
		return g.pick("a", "b", ".", "%a", "%d", "%S", "[ab]", "[^a ]", "[%d(]", "%)") + g.pick("", "", "*", "+", "-", "?")
	})
}

func (g *generator) patternCall() string {
	subject := g.list(g.IntN(12), "", func() string { return g.pick("a", "a", "b", "1", " ", "(", ")") })
	return fmt.Sprintf("do local s, p = %q, %q; print(s:find(p, %d)) print(s:match(p)) print(s:gsub(p, '<%%1>')) for a, b in s:gmatch(p) do print(a, b) end end",
		subject, g.pick("", "", "", "^")+g.pattern(2)+g.pick("", "", "", "$"), g.IntN(9)-3)
}

func (g *generator) packCall() string {
	var values []string
	layout := g.list(1+g.IntN(5), " ", func() string {
		kinds := [][2]string{{"i" + fmt.Sprint(1+g.IntN(16)), g.integer()}, {"I" + fmt.Sprint(1+g.IntN(7)), fmt.Sprint(g.IntN(300))},
			{"h", "-300"}, {"j", g.integer()}, {"f", "0.1"}, {"d", "-1e-7"}, {"z", "'zero'"}, {"s2", "'counted'"}, {"c3", "'ab'"}}
		kind := kinds[g.IntN(len(kinds))]
		values = append(values, kind[1])
		return g.pick("", "", "<", ">", "!", "!2", "x", "Xi4") + kind[0]
	})
	return fmt.Sprintf("try(function() local data = string.pack(%q, %s); return data, string.unpack(%[1]q, data) end)", layout, strings.Join(values, ", "))
}
