package pointfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"penstock/pkg/vqt"
)

// jsonPrefix starts the type of a cell that holds its value as JSON.
const jsonPrefix = "json:"

// table reads the rows of a CSV file.
type table struct {
	*Reader
	separator byte
	header    []string
	// The columns' indexes, or -1. A wide table has series, and no item or value.
	time, date, item, value, quality, valueType int
	series                                      []series

	numbers   numbers
	qualities qualities
	// begun says that a row has been read.
	begun bool
	// first holds, for each item, its first cell that was a number or text.
	first []firstCell
	cells []string
}

// series is an item's column in a wide table. The item is named at its first value.
type series struct {
	column, time int
	path         string
	item         uint64
	named        bool
}

type firstCell struct {
	line int
	text bool
}

func (t *table) row(line string, into *vqt.Batch) (err error) {
	if t.cells, err = t.lines.record(t.cells, line, t.separator, len(t.header)); len(t.cells) == 0 {
		return err
	}
	switch {
	case t.cells[t.time] == t.header[t.time] && slices.Equal(t.cells, t.header): // files joined with cat, or a report's next page
		return nil
	case t.series != nil:
		return t.wideRow(into)
	}
	var p vqt.Point
	if p.Item, err = t.Reader.item(t.cells[t.item]); err != nil {
		return err
	}
	if p.Time, err = t.clock.read(t.timeText(t.time), p.Item); err != nil {
		return err
	}
	return t.addCell(into, p, t.cells[t.value])
}

func (t *table) wideRow(into *vqt.Batch) (err error) {
	if !t.begun {
		if t.begun, err = true, t.checkWide(); err != nil {
			return err
		}
	}
	at, timesColumn := int64(0), -1
	for i := range t.series {
		s := &t.series[i]
		cell := t.cells[s.column]
		if s.time != timesColumn && (cell != "" || t.cells[s.time] != "") { // one trend may end before the others
			timesColumn = s.time
			if at, err = t.clock.read(t.timeText(s.time), uint64(s.time)); err != nil {
				return err
			}
		}
		if cell == "" && (t.cell(t.quality) == "" || s.time != timesColumn) {
			continue
		}
		if !s.named {
			s.item, err = t.Reader.item(s.path)
			s.named = true
		}
		if err == nil {
			err = t.addCell(into, vqt.Point{Item: s.item, Time: at}, cell)
		}
		if err != nil {
			return fmt.Errorf("column %d (%.60q): %w", s.column+1, t.header[s.column], err)
		}
	}
	return nil
}

func (t *table) cell(column int) string {
	if column < 0 {
		return ""
	}
	return t.cells[column]
}

// timeText joins a time of day to the date in a column of its own.
func (t *table) timeText(column int) string {
	text := t.cells[column]
	if t.date >= 0 && isTimeOfDay(text) {
		return strings.TrimSuffix(t.cells[t.date], " 00:00:00") + " " + text
	}
	return text
}

// addCell completes a point with its value and quality.
func (t *table) addCell(into *vqt.Batch, p vqt.Point, cell string) (err error) {
	if name := t.cell(t.valueType); name != "" {
		p.Value, err = t.typed(cell, name)
	} else {
		p.Value, err = t.untyped(cell, p.Item)
	}
	if err != nil {
		return err
	}
	if quality := t.cell(t.quality); quality != "" {
		if p.Quality, err = t.qualities.read(quality); err != nil {
			return err
		}
	} else if p.Value.Type == vqt.Null && cell != "" {
		p.Quality = vqt.Bad
	}
	return t.add(into, p)
}

func (t *table) typed(cell, typeName string) (vqt.Value, error) {
	typeName, asJSON := strings.CutPrefix(typeName, jsonPrefix)
	to, err := vqt.ParseType(typeName)
	switch {
	case err != nil:
		return vqt.Value{}, err
	case asJSON:
		return t.jsonCell(cell, to)
	case to == vqt.String:
		return vqt.StringValue(cell), nil
	case cell == "" || isPlaceholder(cell):
		return vqt.Value{}, nil
	case to.IsArray():
		return t.jsonCell(cell, to)
	case to.IsFloat() || to.IsSigned() || to.IsUnsigned():
		if cell, _, err = t.numbers.plain(cell); err != nil {
			return vqt.Value{}, err
		}
	}
	return t.parseAs(cell, to)
}

func (t *table) jsonCell(cell string, to vqt.Type) (vqt.Value, error) {
	if text, _ := token(cell); text != cell {
		return vqt.Value{}, fmt.Errorf("%.60q is not of type %s, written as JSON", cell, to)
	}
	return t.jsonValue(cell, to)
}

// untyped gives a cell the type that its spelling shows.
func (t *table) untyped(cell string, item uint64) (vqt.Value, error) {
	if v, ok := t.numbers.usual(cell); ok {
		return v, t.checkMix(cell, item, false)
	}
	text, form, err := t.numbers.plain(cell)
	if err != nil {
		return vqt.Value{}, err
	}
	if form != notNumber {
		if err := t.checkMix(cell, item, false); err != nil {
			return vqt.Value{}, err
		}
		return parseNumber(text, form)
	}
	if v, ok := parseWord(cell); ok || cell == "" || isPlaceholder(cell) {
		return v, nil
	}
	return vqt.StringValue(cell), t.checkMix(cell, item, true)
}

var errMixed = errors.New("mend the cell, or pass --mixed-types to take each cell as it is")

// checkMix refuses text among an item's numbers, which is mostly a mistyped number.
func (t *table) checkMix(cell string, item uint64, text bool) error {
	for uint64(len(t.first)) <= item {
		t.first = append(t.first, firstCell{})
	}
	switch first := &t.first[item]; {
	case first.line == 0:
		*first = firstCell{t.lines.number, text}
	case first.text == text || t.options.MixedTypes:
	case text:
		return fmt.Errorf("%.60q is not a number, as this item's value in line %d is: %w", cell, first.line, errMixed)
	default:
		return fmt.Errorf("%.60q is a number, but this item's value in line %d is text: %w", cell, first.line, errMixed)
	}
	return nil
}

// isPlaceholder knows what spreadsheets and exports write for a missing value.
func isPlaceholder(cell string) bool {
	switch strings.ToUpper(cell) {
	case "NULL", "N/A", "NA", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!",
		"#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#N/D", "#¡VALOR!", "#¡DIV/0!", "#VALORE!", "#N/B", "#WAARDE!":
		return true
	}
	return false
}
