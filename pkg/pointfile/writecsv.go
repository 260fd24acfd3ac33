package pointfile

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"

	"penstock/pkg/vqt"
)

// CSVHeader heads the rows of AppendCSV.
const CSVHeader = "item,time,value,quality,type\n"

// AppendCSV appends a point of an item with a full path as a row. It reads back as the same point, and no spreadsheet runs it.
func AppendCSV(dst []byte, item string, p vqt.Point) []byte {
	dst = append(vqt.AppendTime(append(appendCell(dst, []byte(item)), ','), p.Time), ',')
	dst, asJSON := AppendCSVValue(dst, p.Value)
	dst = append(strconv.AppendUint(append(dst, ','), uint64(p.Quality), 10), ',')
	if asJSON {
		dst = append(dst, jsonPrefix...)
	}
	return append(append(dst, p.Value.Type.String()...), '\n')
}

// AppendCSVValue appends a value as a cell, which is empty for null. One that is not safe as it stands is spelled as in JSON.
func AppendCSVValue(dst []byte, v vqt.Value) (_ []byte, asJSON bool) {
	if v.Type == vqt.Null {
		return dst, false
	} else if v.Type == vqt.String && isInert(v.Data) {
		return appendCell(dst, []byte(v.Data)), false
	}
	text := vqt.AppendJSON(dst, v)[len(dst):]
	if v.Type == vqt.DateTime {
		return append(dst, bytes.Trim(text, `"`)...), false
	}
	if asJSON = text[0] == '"'; asJSON || v.Type.HasData() {
		// Where the semicolon is the separator, a spreadsheet would start a new cell at it.
		return appendCell(dst, bytes.ReplaceAll(text, []byte(";"), []byte(`\u003b`))), asJSON
	}
	return append(dst, text...), false
}

// isInert reports whether a spreadsheet takes a text for what it is, whichever separator it expects.
func isInert(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r == ';' || unicode.IsControl(r) }) &&
		strings.IndexAny(strings.TrimSpace(text), "=+-@＝＋－＠") != 0
}

func appendCell(dst, text []byte) []byte {
	if !bytes.ContainsAny(text, "\",;|\t") && len(bytes.TrimSpace(text)) == len(text) {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...), '"')
}
