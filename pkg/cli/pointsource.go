package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/model"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
)

// requestSize is where a very wide row is split. A larger value goes alone.
const requestSize = 2 << 20

// pointSource is a file or a pipe of points.
type pointSource struct {
	name   string
	reader *pointfile.Reader
	// file is nil for a pipe.
	file *io.SectionReader
	// total is how many points a file has, and -1 for a pipe.
	total int
	// names are a file's item names, and nil for a pipe.
	names []string
	// points is how many were read so far.
	points int
}

// openPoints checks a file to its end. What is appended to it later is left out.
func openPoints(name string, input io.Reader, options pointfile.Options) (*pointSource, error) {
	file, total := regularFile(input), -1
	var names []string
	if file != nil {
		summary, err := pointfile.Check(file, file.Size(), options)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		input, options, total, names = file, summary.Options, summary.Points, summary.Names
	}
	return &pointSource{name: name, reader: pointfile.NewReader(input, options), file: file, total: total, names: names}, nil
}

// each gives all points in batches that fit a request, with the names that
// earlier batches did not have.
func (s *pointSource) each(take func(batch *vqt.Batch, newNames []string) error) error {
	var batch vqt.Batch
	for named := 0; ; batch.Reset() {
		switch err := s.reader.Read(&batch); {
		case errors.Is(err, io.EOF) && s.total >= 0 && s.points != s.total:
			return fmt.Errorf("%s changed while it was read", s.name)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", s.name, err)
		}
		s.points += batch.Len()
		for rest := &batch; rest.Len() > 0; {
			names := s.reader.Names()
			n, needed := fitNames(rest.Items[:max(1, rest.Fit(rest.Len(), requestSize))], names, named)
			if err := take(rest.Slice(0, n), names[named:needed]); err != nil {
				return err
			}
			rest, named = rest.Slice(n, rest.Len()), needed
		}
	}
}

// fitNames gives how many leading points have new names that fit a request, and how many names are then sent.
func fitNames(items []uint64, names []string, sent int) (points, named int) {
	size := 0
	for ; points < len(items) && size < requestSize; points++ {
		for ; sent <= int(items[points]); sent++ {
			size += len(names[sent])
		}
	}
	return points, sent
}

// checkNames refuses up front the names that would end a push halfway. It takes
// the node's component for the master, whose path is the shortest.
func checkNames(names []string, under string) (err error) {
	base, size := model.MasterPath, 0
	if under != "" {
		base, err = model.Resolve(base, under)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		size += len(names[i])
		_, err = model.Resolve(base, names[i])
	}
	return cmp.Or(err, wire.CheckNames(len(names), size))
}

// progress says how far a failed push got.
func (s *pointSource) progress(accepted uint64, err error) string {
	text := "accepted " + count(accepted, "point")
	if s.total >= 0 {
		text = fmt.Sprintf("accepted %d of %s", accepted, count(s.total, "point"))
	}
	if accepted > 0 && cutOff(err) {
		text += ", and perhaps some later ones whose answer was lost"
	}
	return text
}

func cutOff(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.Canceled
}

// regularFile gives the unread part of a file that can be read twice, or nil.
func regularFile(r io.Reader) *io.SectionReader {
	file, ok := r.(*os.File)
	if !ok {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	at, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return io.NewSectionReader(file, at, info.Size()-at)
}
