package pointfile_test

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"penstock/pkg/alloctest"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

func settled() pointfile.Options {
	return pointfile.Options{Zone: time.UTC, DateOrder: pointfile.DayFirst, Decimal: pointfile.Point, Now: func() time.Time { return time.Unix(1, 0) }}
}

// asJSON gives the points that come before the end or a fault.
func asJSON(input io.Reader, options pointfile.Options) (string, error) {
	r := pointfile.NewReader(input, options)
	var batch vqt.Batch
	var err error
	for err == nil {
		err = r.Read(&batch)
	}
	var text []byte
	for i, item := range batch.Items {
		text = append(pointfile.AppendJSON(text, r.Names()[item], batch.At(i)), '\n')
	}
	return string(text), err
}

// FuzzFile checks that the way in which a text arrives changes nothing, that
// a fault has a line, and that the points read back from their JSON form.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		"item,time,value,quality,type\r\na,2026-03-01T08:00:00Z,12.5,good,\r\nb,1772352000,\"[1,2]\",0x80000000,int8[]\r\n",
		"Title\n\nDatum;Zeit;a;b/c\n13.02.2024;08:00;1,5;N/A\n14.02.2024;09:00;1.234,5;\"x\n\"\"y\"\n",
		"\xff\xfet\x00s\x00\t\x00a\x00\n\x001\x007\x007\x002\x003\x005\x002\x000\x000\x000\x00\t\x001\x00",
		"time|a\n01/02/2024 1:00 PM|true\n13/02/2024 02:30|1e3\n",
		`{"item":"a","value":[1,2.5],"time":1772352000250.5}` + "\n" + `{"item":"\u00e9","value":"AQ==","type":"bytes","quality":"bad"}`,
		`{"item":"a","value":NaN,"type":"float32"}` + "\r" + `{"item":"a","value":["2026-03-01"],"type":"datetime[]"}`,
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	berlin := zone(f, "Europe/Berlin")
	f.Fuzz(func(t *testing.T, text string, checkFirst bool) {
		options := settled()
		if checkFirst {
			options = pointfile.Options{Zone: berlin, InOrder: true, MixedTypes: true, Now: options.Now}
		}
		var summary pointfile.Summary
		var checkErr error
		alloctest.AtMost(t, 4<<20+4096*len(text), func() { summary, checkErr = pointfile.Check(strings.NewReader(text), int64(len(text)), options, goOn) })
		if checkErr == nil {
			options = summary.Options
		}
		got, err := asJSON(strings.NewReader(text), options)
		if checkErr == nil && (!errors.Is(err, io.EOF) || strings.Count(got, "\n") != summary.Points) {
			t.Fatalf("the check found %d points, and reading gave %s%v", summary.Points, got, err)
		}
		if _, placed := errors.AsType[*pointfile.LineError](err); !placed && !errors.Is(err, io.EOF) {
			t.Fatalf("the fault has no line: %v", err)
		}
		if slow, slowErr := asJSON(iotest.OneByteReader(strings.NewReader(text)), options); slow != got || slowErr.Error() != err.Error() {
			t.Fatalf("at once: %s%v\nbyte by byte: %s%v", got, err, slow, slowErr)
		}
		if again, err := asJSON(strings.NewReader(got), settled()); again != got {
			t.Fatalf("%sread back as %s%v", got, again, err)
		}
	})
}

func onlyPoint(text string) (p vqt.Point, ok bool) {
	var batch vqt.Batch
	if pointfile.NewReader(strings.NewReader(text), settled()).Read(&batch) != nil || batch.Len() != 1 {
		return p, false
	}
	return batch.At(0), true
}

func FuzzCellsAgreeWithEncodingCSV(f *testing.F) {
	f.Add("a,b", "say \"x\"\n\nand y")
	f.Add("one\ntwo", "\"\n\"")
	f.Fuzz(func(t *testing.T, note, value string) {
		if both := note + "|" + value; !utf8.ValidString(both) || strings.Contains(both, "\r") || value != strings.TrimSpace(value) {
			return
		}
		var text strings.Builder
		_ = csv.NewWriter(&text).WriteAll([][]string{{"item", "time", "note", "value", "type"}, {"a", "2026-03-01", note, value, "string"}})
		if p, _ := onlyPoint(text.String()); p.Value != vqt.StringValue(value) {
			t.Fatalf("%q gave %+v", &text, p.Value)
		}
	})
}

// FuzzNumber checks that a number is taken exactly or not at all, in both formats.
func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"0", "-0.0", "1e308", "1e999", "4.9e-324", "18446744073709551615", "-9223372036854775809", "9007199254740993", "0.1", "-0.300000000000001", "99999999999999.9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, number string) {
		if strings.Trim(number, "0123456789+-.eE") != "" || !json.Valid([]byte(number)) || strings.ContainsAny(number, "\" ") {
			return
		}
		float, _ := strconv.ParseFloat(number, 64)
		integer, isInteger := new(big.Int).SetString(number, 10)
		for _, text := range []string{`{"item":"a","value":` + number + "}", "time,a\n2026-03-01," + number} {
			p, ok := onlyPoint(text)
			switch written := string(vqt.AppendJSON(nil, p.Value)); {
			case !ok && isInteger && (integer.IsInt64() || integer.IsUint64()):
				t.Fatalf("%s was refused", text)
			case ok && isInteger && written != integer.String(), ok && !isInteger && p.Value != vqt.FloatValue(float):
				t.Fatalf("%s gave %s", text, written)
			}
		}
	})
}

// FuzzTime checks that a time that the standard library reads too means the same, and that any time reads back.
func FuzzTime(f *testing.F) {
	for _, seed := range []string{"2026-03-01T08:00:00.25+01:00", "1677-09-21T00:12:43Z", "2262-04-12T00:00:00Z", "2024-02-29 23:59:59", "1 Mar 2026 08:00", "1772352000.5"} {
		f.Add(seed, int64(len(seed))<<58)
	}
	at := func(text string) (vqt.Point, bool) {
		quoted, _ := json.Marshal(text)
		return onlyPoint(fmt.Sprintf(`{"item":"a","value":1,"time":%s}`, quoted))
	}
	f.Fuzz(func(t *testing.T, text string, ns int64) {
		p, ok := at(text)
		for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly, "2 Jan 2006 15:04", "02/01/2006 3:04 PM"} {
			if want, err := time.Parse(layout, text); ok && err == nil && !time.Unix(0, p.Time).Equal(want) {
				t.Fatalf("%q gave %s, want %s", text, vqt.AppendTime(nil, p.Time), want)
			}
		}
		if p, ok := at(string(vqt.AppendTime(nil, ns))); !ok || p.Time != ns {
			t.Fatalf("%s read back as %d, %v", vqt.AppendTime(nil, ns), p.Time, ok)
		}
	})
}

// endless repeats a byte for ever.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, slices.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestHostileFilesCostLittle(t *testing.T) {
	const header = "time,a\n2026-03-01,"
	for cause, c := range map[string]struct {
		input io.Reader
		limit int
	}{
		"longer than 64 MiB":      {endless('x'), 1 << 30},
		"more than 1048576 cells": {strings.NewReader(header + strings.Repeat(",", 16<<20)), 512 << 20},
		"never closed":            {strings.NewReader(header + `"` + strings.Repeat("\n\",a\"b,\"", 50_000)), 64 << 20},
		"cannot hold arrays":      {strings.NewReader(`{"item":"a","value":` + strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + "}"), 64 << 20},
	} {
		alloctest.AtMost(t, c.limit, func() {
			if _, err := asJSON(c.input, settled()); !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want %s", err, cause)
			}
		})
	}
}

func TestACellOfSeveralLinesMayEndBeforeAPlainQuote(t *testing.T) {
	if p, _ := onlyPoint("item,time,value,note\na,2026-03-01,\"one\ntwo\",5\" pipe\n"); p.Value != vqt.StringValue("one\ntwo") {
		t.Errorf("got %+v", p.Value)
	}
}
