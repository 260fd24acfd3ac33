package wire

import "penstock/pkg/vqt"

// messageSize is about the most that Fit allows for points, and for names. With the largest value, both still fit a message.
const messageSize = 2 << 20

// Fit gives how many leading points go in one message, and how many names are sent once that is.
// The batch, which is not empty, has Items that index names in order of first use.
func Fit(b *vqt.Batch, names []string, sent int) (points, named int) {
	items := b.Items[:max(1, b.Fit(vqt.MaxBlockPoints, messageSize))]
	for size := 0; points < len(items) && size < messageSize; points++ {
		for ; sent <= int(items[points]); sent++ {
			size += len(names[sent])
		}
	}
	return points, sent
}
