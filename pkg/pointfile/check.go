package pointfile

import (
	"errors"
	"io"

	"penstock/pkg/vqt"
)

// Summary describes a file that reads without fault.
type Summary struct {
	Points int
	Names  []string
	Notes  []string
	// Options are those given, and what only later rows settled. A Reader
	// needs them to read the file.
	Options Options
}

// doubt is a value that reads two ways, and the choice of options for each.
type doubt struct {
	error
	choices [2]func(*Options)
}

// contradiction is a value that rules out the date order or decimal mark in use.
type contradiction struct{ error }

// Check reads a whole file and keeps no points. It can read more than a Reader
// alone: where 01/02/2024 comes first, a 13/02/2024 further down settles it.
func Check(file io.ReaderAt, size int64, options Options) (Summary, error) {
	summary, err := summarize(NewReader(io.NewSectionReader(file, 0, size), options))
	d, inDoubt := errors.AsType[doubt](err)
	if !inDoubt {
		return summary, err
	}
	var summaries [2]Summary
	var errs [2]error
	var ruledOut [2]bool
	for i, choose := range d.choices {
		chosen := options
		choose(&chosen)
		summaries[i], errs[i] = Check(file, size, chosen)
		_, ruledOut[i] = errors.AsType[contradiction](errs[i])
	}
	switch {
	case !ruledOut[0] && !ruledOut[1]:
		return Summary{}, err
	case !ruledOut[0] || ruledOut[1] && lineOf(errs[0]) > lineOf(errs[1]):
		return summaries[0], errs[0]
	}
	return summaries[1], errs[1]
}

func lineOf(err error) int {
	placed, _ := errors.AsType[*LineError](err)
	return placed.Line
}

func summarize(r *Reader) (Summary, error) {
	var batch vqt.Batch
	for points := 0; ; points += batch.Len() {
		batch.Reset()
		switch err := r.Read(&batch); {
		case errors.Is(err, io.EOF) && r.row == nil:
			return Summary{}, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return Summary{Points: points, Names: r.names, Notes: r.notes, Options: r.options}, nil
		case err != nil:
			return Summary{}, err
		}
	}
}
