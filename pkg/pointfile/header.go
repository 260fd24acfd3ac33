package pointfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"penstock/pkg/model"
)

var errNoTimeColumn = errors.New(`found no time column: a CSV file needs a header such as "item,time,value" or "time,flow,level", and JSON Lines start with "{"`)

var errTwoHeaders = errors.New(`this row or the one above may be the header: delete a row of units, or head the first column "time"`)

// isTitle reports whether a row has text in its first cell at most.
func isTitle(cells []string) bool { return len(cells) < 2 || allEmpty(cells[1:]) }

// clockReading finds a time of day, alone or after a date.
var clockReading = regexp.MustCompile(`^(\d\S* )?\d\d?:\d\d\b`)

// tellsTime keeps a note such as "Time,08:15" from passing as the header.
func tellsTime(cell string) bool { return isTime(cell) || clockReading.MatchString(cell) }

// findTable reads from line on to the header: the first row that names a time column, or else
// the one above the first row that starts with a time. It gives that row, if so, and its line.
func (r *Reader) findTable(line string) (row string, number int, err error) {
	first := r.lines.number
	// above is the latest row with text, and second the one right over it, if any.
	var latest, above, second candidate
	for c, err := range r.lines.candidates(line) {
		if err != nil {
			return "", c.line, err
		}
		if c.line != latest.line && strings.Trim(latest.text, separators+" ") != "" {
			if second = (candidate{}); above.line == latest.line-1 {
				second = above
			}
			above = latest
		}
		if latest = c; r.lines.sheet == "" && strings.HasPrefix(strings.TrimSpace(c.text), `{"`) {
			return "", first, errors.New("this is not a JSON object, as every line of JSON Lines must be")
		}
		header, _ := split(nil, above.text, c.separator)
		if len(c.cells) < 2 || isTitle(c.cells) && isTitle(header) {
			continue
		}
		if at := column(c.cells, timeHeadings); at >= 0 && !isTitle(c.cells) && !slices.ContainsFunc(c.cells, tellsTime) {
			return "", c.line, r.startTable(c.cells, c.separator, at, first, c.line)
		}
		if isDate(c.cells[0]) || isTime(c.cells[0]) && header[0] == "" {
			if len(header) < 2 {
				return "", c.line, errors.New("this row has no header above it to name its columns")
			}
			if rival, _ := split(nil, second.text, c.separator); len(rival) == len(header) && !isTitle(rival) {
				return "", above.line, errTwoHeaders
			}
			return c.text, c.line, r.startTable(header, c.separator, 0, first, above.line)
		}
	}
	return "", first, errNoTimeColumn
}

// startTable reads the header at line number, in a file whose text starts at line first.
func (r *Reader) startTable(header []string, separator byte, timeColumn, first, number int) error {
	if number > first {
		r.notes = append(r.notes, fmt.Sprintf("skipped the text above the header in line %d", number))
	}
	for header[len(header)-1] == "" && len(header) > timeColumn+1 {
		header = header[:len(header)-1]
	}
	t := &table{
		Reader: r, separator: separator, header: header,
		numbers:   numbers{decimal: r.options.Decimal, given: r.options.Decimal != "", semicolons: separator == ';', stored: r.lines.sheet != ""},
		qualities: qualities{scheme: r.options.Quality},
		time:      timeColumn, date: column(header, dateHeadings), item: -1, value: -1, quality: -1, valueType: -1,
	}
	if t.date == t.time {
		t.date = -1
	}
	r.clock.zone = zone{location: headingZone(header[t.time], r.options.Zone)}
	layOut := t.layOutWide
	if column(header, itemHeadings) >= 0 || column(header, nameHeadings) >= 0 && column(header, valueHeadings) >= 0 {
		layOut = t.layOutLong
	}
	if err := layOut(); err != nil {
		return r.lines.fault(number, err)
	}
	r.row = t.row
	return nil
}

func (t *table) layOutLong() error {
	t.item, t.value = column(t.header, nameHeadings), column(t.header, valueHeadings)
	t.quality, t.valueType = column(t.header, qualityHeadings), column(t.header, typeHeadings)
	if t.value < 0 {
		return fmt.Errorf(`the column %.60q names items, but there is no column "value"`, t.header[t.item])
	}
	used := []int{t.time, t.date, t.item, t.value, t.quality, t.valueType}
	for i, name := range t.header {
		if slices.Contains(used, i) {
			continue
		}
		if slices.ContainsFunc(used, func(u int) bool { return u >= 0 && name != "" && strings.EqualFold(t.header[u], name) }) {
			return fmt.Errorf("two columns are named %.60q", name)
		}
		t.ignore(i)
	}
	return nil
}

func (t *table) layOutWide() error {
	// Beside one series, a quality column can only be that series' quality.
	if len(t.header) == 3 && t.date < 0 || len(t.header) == 4 && t.date >= 0 {
		t.quality = column(t.header, "quality")
	}
	seen, times := map[string]bool{}, t.time
	for i, name := range t.header {
		switch {
		case i == t.time || i == t.date || i == t.quality:
		case i > t.time && len(t.series) > 0 && t.hasOwnTimes(i):
			times = i
		case i == 0 && name == "": // the row numbers that pandas and R write
			t.ignore(i)
		case seen[name] && name != "":
			return fmt.Errorf("two columns are named %.60q", name)
		default:
			seen[name] = true
			t.series = append(t.series, series{column: i, time: times, path: model.Escape(strings.ReplaceAll(name, "\n", " "))})
		}
	}
	if len(t.series) == 0 {
		return errors.New("the header names no column of values")
	}
	return nil
}

// hasOwnTimes reports whether a column has the times of those after it, as where trends
// stand side by side: "Time,Flow,Time,Level" or "Flow Time,Flow Value,Level Time,Level Value".
func (t *table) hasOwnTimes(i int) bool {
	leadsTrend := func(i int) bool {
		stem := strings.LastIndexAny(t.header[i], " _.") + 1
		return stem > 0 && column([]string{t.header[i][stem:]}, timeHeadings) == 0 && strings.HasPrefix(t.header[i+1], t.header[i][:stem])
	}
	return i+1 < len(t.header) && t.date < 0 &&
		(t.header[i] != "" && strings.EqualFold(t.header[i], t.header[t.time]) || leadsTrend(t.time) && leadsTrend(i))
}

// checkWide looks in the first row for signs that the columns are not all items, under headings that are not known here.
func (t *table) checkWide() error {
	value := column(t.header, valueHeadings)
	for _, s := range t.series {
		switch cell := t.cells[s.column]; {
		case s.column == t.time+1 && t.date < 0 && isDay(t.cells[t.time]) && isTimeOfDay(cell):
			return fmt.Errorf(`column %d (%.60q) may have the dates' times of day: if so, head the two "date" and "time", and if not, move it further right`, s.column+1, t.header[s.column])
		case s.column < value && isName(cell):
			return fmt.Errorf(`column %d (%.60q) may name the items of the column %.60q: head the column of names "item", or else the values with their item's name`, s.column+1, t.header[s.column], t.header[value])
		}
	}
	return nil
}

func isName(cell string) bool {
	_, word := parseWord(cell)
	return strings.ContainsFunc(cell, unicode.IsLetter) && formOf(cell) == notNumber && !word && !isPlaceholder(cell) && !isDate(cell)
}

func (t *table) ignore(column int) {
	t.notes = append(t.notes, fmt.Sprintf("ignored column %d (%.60q)", column+1, t.header[column]))
}
