package pointfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"penstock/pkg/vqt"
)

// ErrTooLarge is the cause when Load reaches a limit.
var ErrTooLarge = errors.New("the input passes the limit")

// Summary describes a file that reads without fault.
type Summary struct {
	Points int
	Names  []string
	Notes  []string
	// Options are those given, and what only later rows settled. A Reader
	// needs them to read the file.
	Options Options
	kept    *kept
}

// Reader gives the points of the file that was checked. It may be called once.
func (s Summary) Reader(file io.Reader) *Reader {
	r := NewReader(file, s.Options)
	if s.kept != nil && !s.kept.gaveUp {
		r.kept, r.names, r.notes = s.kept, s.Names, s.Notes
	}
	return r
}

// doubt is a value that reads two ways, and the choice of options for each.
type doubt struct {
	error
	choices [2]func(*Options)
}

// contradiction is a value that rules out the date order or decimal mark in use.
type contradiction struct{ error }

// Check reads a whole file in bounded memory. It can read more than a Reader
// alone: where 01/02/2024 comes first, a 13/02/2024 further down settles it.
// Progress is told how many points are read, and may end the check with an error.
func Check(file io.ReaderAt, size int64, options Options, progress func(points int) error) (Summary, error) {
	return settle(options, func(options Options) (Summary, error) {
		var batch, spare vqt.Batch
		var k kept
		var keeping sync.WaitGroup // one batch is compressed while the next is read
		defer keeping.Wait()
		summary, err := summarize(NewReader(io.NewSectionReader(file, 0, size), options), &batch, func(points int, origins Origins) error {
			keeping.Wait()
			batch, spare = spare, batch
			batch.Reset()
			origins.Lines, origins.Untimed = slices.Clone(origins.Lines), slices.Clone(origins.Untimed)
			keeping.Go(func() { k.add(&spare, origins) })
			return progress(points)
		})
		if err == nil {
			summary.kept = &k
		}
		return summary, err
	})
}

// Loaded is all the points of a text.
type Loaded struct {
	Summary
	Batch vqt.Batch
	// Lines has each point's line.
	Lines []int
}

// Load is Check for a text in memory, and keeps the points. It is for input that a node
// takes from others, so it has limits: maxText counts the bytes once gzip is unpacked, and again as values.
func Load(file []byte, options Options, maxPoints, maxText int) (*Loaded, error) {
	options.maxText = maxText
	return settle(options, func(options Options) (_ *Loaded, err error) {
		l, r, data, counted := &Loaded{}, NewReader(bytes.NewReader(file), options), 0, 0
		r.expect(min(bytes.Count(file, []byte("\n"))+1, readPoints), &l.Batch)
		l.Summary, err = summarize(r, &l.Batch, func(points int, origins Origins) error {
			if l.Lines = append(l.Lines, origins.Lines...); points > maxPoints {
				return fmt.Errorf("%w of %d points", ErrTooLarge, maxPoints)
			}
			for ; counted < len(l.Batch.Data); counted++ {
				if data += len(l.Batch.Data[counted]); data > maxText {
					return fmt.Errorf("%w of %d MiB of values, with 8 bytes for each element of an array", ErrTooLarge, maxText>>20)
				}
			}
			return nil
		})
		return l, err
	})
}

// expect makes room for a scan, in which each row has an item of its own.
func (r *Reader) expect(rows int, b *vqt.Batch) {
	r.index, r.names, r.follows = make(map[string]uint64, rows), make([]string, 0, rows), make([]uint64, 0, rows)
	r.origins.Lines, r.origins.Untimed = make([]int, 0, rows), make([]bool, 0, rows)
	b.Items, b.Times, b.Qualities = make([]uint64, 0, rows), make([]int64, 0, rows), make([]uint32, 0, rows)
	b.Types, b.Bits = make([]vqt.Type, 0, rows), make([]uint64, 0, rows)
}

// settle reads a file both ways where it is in doubt, and takes the one that nothing contradicts.
func settle[T any](options Options, read func(Options) (T, error)) (T, error) {
	result, err := read(options)
	d, inDoubt := errors.AsType[doubt](err)
	if !inDoubt {
		return result, err
	}
	var results [2]T
	var errs [2]error
	var ruledOut [2]bool
	for i, choose := range d.choices {
		chosen := options
		choose(&chosen)
		results[i], errs[i] = settle(chosen, read)
		if _, placed := errors.AsType[*LineError](errs[i]); errs[i] != nil && !placed {
			return result, errs[i]
		}
		_, ruledOut[i] = errors.AsType[contradiction](errs[i])
	}
	switch {
	case errs[0] != nil && errs[1] != nil && errs[0].Error() == errs[1].Error(): // once that is mended, later rows may settle the doubt
		return result, errs[0]
	case !ruledOut[0] && !ruledOut[1]:
		return result, err
	case !ruledOut[0] || ruledOut[1] && lineOf(errs[0]) >= lineOf(errs[1]):
		return results[0], errs[0]
	}
	return results[1], errs[1]
}

func lineOf(err error) int {
	placed, _ := errors.AsType[*LineError](err)
	return placed.Line
}

// summarize reads all into a batch, which took may empty after each read.
func summarize(r *Reader, batch *vqt.Batch, took func(points int, origins Origins) error) (Summary, error) {
	for s := (Summary{Options: r.options}); ; {
		err := r.Read(batch)
		if err == nil {
			s.Points += len(r.origins.Lines)
			err = took(s.Points, r.origins)
		}
		switch {
		case errors.Is(err, io.EOF) && r.row == nil && s.Points == 0:
			return Summary{}, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			s.Names, s.Notes = r.names, r.notes
			return s, nil
		case err != nil:
			return Summary{}, err
		}
	}
}
