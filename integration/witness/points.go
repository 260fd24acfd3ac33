package witness

import (
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"path"
	"time"

	"penstock/integration/history"
	"penstock/pkg/client"
	"penstock/pkg/vqt"
)

// timeOf gives points a second apart.
func timeOf(n int) time.Time { return time.Unix(1_700_000_000+int64(n), 0) }

// Readings makes the points numbered from up to to, of one item. A value has
// seven random digits, so no codec can fit it in less than two bytes.
func Readings(from, to int) (points []client.Point) {
	for n := from; n < to; n++ {
		value := float64(rand.New(rand.NewPCG(uint64(n), 0)).IntN(10_000_000)) / 100_000
		points = append(points, client.Point{Item: "temperature", Value: value, Time: timeOf(n)})
	}
	return points
}

// Noise is like Readings, with strings that take size bytes however they are
// compressed, and with qualities and times that use all their digits.
func Noise(from, to, size int) (points []client.Point) {
	content := make([]byte, size)
	for n := from; n < to; n++ {
		var seed [32]byte
		binary.LittleEndian.PutUint64(seed[:], uint64(n))
		source := rand.NewChaCha8(seed)
		_, _ = source.Read(content) // never fails
		random := rand.New(source)
		points = append(points, client.Point{
			Item: "noise", Value: base64.RawStdEncoding.EncodeToString(content),
			Quality: random.Uint32(), Time: timeOf(n).Add(time.Duration(random.Int64N(1e9))),
		})
	}
	return points
}

// Recorded gives points as Script reports them. Each holds a float64 or a string.
func Recorded(points []client.Point) []history.Point {
	recorded := make([]history.Point, len(points))
	for i, p := range points {
		recorded[i] = history.Point{Item: path.Base(p.Item), Quality: p.Quality, Time: p.Time.UnixNano()}
		if text, ok := p.Value.(string); ok {
			recorded[i].Value = vqt.StringValue(text)
		} else {
			recorded[i].Value = vqt.FloatValue(p.Value.(float64))
		}
	}
	return recorded
}
