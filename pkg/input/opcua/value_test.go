package opcua

import (
	"encoding/binary"
	"math"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
)

func TestNoTimeWrapsAroundIntoAWrongOne(t *testing.T) {
	const ticksPerSecond, from1601 = 10_000_000, 11_644_473_600
	decode := func(ticks int64) (int64, bool) {
		return nanoseconds(ua.NewBuffer(binary.LittleEndian.AppendUint64(nil, uint64(ticks))).ReadTime())
	}
	for year := 1601; year <= 9999; year++ {
		want := time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC)
		ns, ok := decode((want.Unix() + from1601) * ticksPerSecond)
		if ok != (1678 <= year && year <= 2261) || ok && ns != want.UnixNano() {
			t.Fatalf("%v became %v, %t", want, time.Unix(0, ns).UTC(), ok)
		}
	}
	for _, ticks := range []int64{0, math.MaxInt64} {
		if ns, ok := decode(ticks); ok {
			t.Errorf("%d ticks became %v", ticks, time.Unix(0, ns).UTC())
		}
	}
}
