package pointfile

import (
	"encoding/binary"
	"io"
	"slices"

	"penstock/pkg/vqt"
)

// maxKept is room for some tens of millions of usual points.
const maxKept = 32 << 20

// kept holds what Check has read, compressed, which spares most files a second parse. It gives up on the rest.
type kept struct {
	reads []keptRead
	// latest is the block that next gave last.
	latest vqt.Block
	size   int
	gaveUp bool
	codec  vqt.Codec
}

type keptRead struct {
	points vqt.Block
	sheet  string
	// lines is pairs of varints: a step from one point's line to the next, and how often it repeats.
	lines []byte
}

func (k *kept) add(points *vqt.Batch, origins Origins) {
	// A point with no time is to get that of its sending.
	if k.gaveUp || k.size > maxKept || points.Len() > vqt.MaxBlockPoints || points.Size() > vqt.MaxValueSize || slices.Contains(origins.Untimed, true) {
		*k = kept{gaveUp: true}
		return
	}
	read := keptRead{points: k.codec.Encode(points), sheet: origins.Sheet}
	for line, rest := 0, origins.Lines; len(rest) > 0; {
		step, count := rest[0]-line, 1
		for count < len(rest) && rest[count]-rest[count-1] == step {
			count++
		}
		read.lines = binary.AppendUvarint(binary.AppendUvarint(read.lines, uint64(step)), uint64(count))
		line, rest = rest[count-1], rest[count:]
	}
	k.reads, k.size = append(k.reads, read), k.size+len(read.points)+len(read.lines)
}

// next is Reader.Read once more.
func (k *kept) next(into *vqt.Batch, origins *Origins) error {
	if len(k.reads) == 0 {
		return io.EOF
	}
	read := k.reads[0]
	k.latest = read.points
	k.reads[0], k.reads = keptRead{}, k.reads[1:]
	origins.Sheet, origins.Lines = read.sheet, origins.Lines[:0]
	for line, rest := 0, read.lines; len(rest) > 0; {
		step, n := binary.Uvarint(rest)
		count, m := binary.Uvarint(rest[n:])
		for rest = rest[n+m:]; count > 0; count-- {
			line += int(step)
			origins.Lines = append(origins.Lines, line)
		}
	}
	origins.Untimed = append(origins.Untimed[:0], make([]bool, len(origins.Lines))...)
	return k.codec.Decode(read.points, into)
}
