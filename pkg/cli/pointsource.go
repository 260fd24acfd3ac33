package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"penstock/pkg/cli/resume"
	"penstock/pkg/model"
	"penstock/pkg/model/modelfile"
	"penstock/pkg/pointfile"
	"penstock/pkg/pointfile/workbook"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

// requestSize is where a long request is split.
const requestSize = 2 << 20

// pointSource is a file or a pipe of points.
type pointSource struct {
	name string
	// opened is nil for standard input.
	opened *os.File
	// checked is nil for a pipe.
	checked *pointfile.Summary
	reader  *pointfile.Reader
}

// readTagsOrModel is modelfile.ReadAny with workbooks.
func readTagsOrModel(r io.Reader, name string, options modelfile.TagOptions) ([]*penstockv1.Edit, error) {
	options.OpenWorkbook = workbook.Open
	return modelfile.ReadAny(r, name, options)
}

// openPoints opens a file, or standard input for "-". It checks a file to its end. What is appended to it later is left out.
func openPoints(cmd *cobra.Command, name string, options pointfile.Options) (_ *pointSource, err error) {
	options.OpenWorkbook = workbook.Open
	s, input := &pointSource{name: "standard input"}, cmd.InOrStdin()
	if name != "-" {
		if s.opened, err = os.Open(name); err != nil {
			return nil, err
		}
		s.name, input = name, s.opened
	}
	if file := regularFile(input); file != nil {
		bar := newProgress(cmd, "checking", -1)
		summary, err := pointfile.Check(file, file.Size(), options, func(points int) error {
			bar.show(points)
			return cmd.Context().Err()
		})
		if bar.end(); err != nil {
			s.close()
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		s.checked, s.reader = &summary, summary.Reader(file)
	} else {
		s.reader = pointfile.NewReader(input, options)
	}
	return s, nil
}

func (s *pointSource) close() {
	if s.opened != nil {
		s.opened.Close()
	}
}

// each gives all points in parts that fit a request. A part's points are valid until the next.
func (s *pointSource) each(take func(resume.Part) error) error {
	var batch vqt.Batch
	for points, named := 0, 0; ; batch.Reset() {
		switch err := s.reader.Read(&batch); {
		case errors.Is(err, io.EOF) && s.checked != nil && points != s.checked.Points:
			return fmt.Errorf("%s changed while it was read", s.name)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", s.name, err)
		}
		points += batch.Len()
		names, origins := s.reader.Names(), s.reader.Origins()
		for from := 0; from < batch.Len(); {
			rest := batch.Slice(from, batch.Len())
			var n int
			n, named = wire.Fit(rest, names, named)
			part := resume.Part{Points: rest.Slice(0, n), Names: names[:named], Origins: origins.Slice(from, from+n)}
			if n == batch.Len() {
				part.Block = s.reader.Block()
			}
			if err := take(part); err != nil {
				return err
			}
			from += n
		}
	}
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
