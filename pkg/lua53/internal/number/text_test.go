package number

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

func TestFloatsPrintWithTheFewestDigitsThatReadBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		f := float64(r.Int64N(1<<r.IntN(55))*int64(1-2*r.IntN(2))) / math.Pow10(r.IntN(6))
		if r.IntN(4) == 0 {
			f = math.Nextafter(f, 1)
		}
		text := string(Append(nil, lua.LNumber(f)))
		if back, _ := Parse(text); back != lua.LNumber(f) {
			t.Fatalf("%v printed as %s", f, text)
		}
		if want := strconv.FormatFloat(f, 'f', -1, 64); math.Abs(f) >= 1e-4 && math.Abs(f) < Limit && text != want {
			t.Fatalf("%s printed as %s", want, text)
		}
	}
}
