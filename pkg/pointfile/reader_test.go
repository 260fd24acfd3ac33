package pointfile_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"

	"penstock/pkg/pointfile"
	xlsx "penstock/pkg/pointfile/workbook"
	"penstock/pkg/vqt"
)

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	location, err := pointfile.ParseZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func goOn(int) error { return nil }

func readAll(r *pointfile.Reader) (*vqt.Batch, error) {
	var batch vqt.Batch
	for {
		if err := r.Read(&batch); errors.Is(err, io.EOF) {
			return &batch, nil
		} else if err != nil {
			return &batch, err
		}
	}
}

// read checks a file and then reads it, a byte at a time. It gives each point
// as "item time value quality", with the type if the JSON form would have it.
func read(text string, options pointfile.Options) ([]string, error) {
	options.Now, options.OpenWorkbook = func() time.Time { return time.Unix(0, 0) }, xlsx.Open
	summary, err := pointfile.Check(strings.NewReader(text), int64(len(text)), options, goOn)
	if err != nil {
		return nil, err
	}
	r := pointfile.NewReader(iotest.OneByteReader(strings.NewReader(text)), summary.Options)
	batch, err := readAll(r)
	if err != nil || batch.Len() != summary.Points {
		return nil, errors.Join(fmt.Errorf("checked %d points, but read %d", summary.Points, batch.Len()), err)
	}
	again, err := readAll(summary.Reader(strings.NewReader(text)))
	if err != nil || again.Len() != batch.Len() {
		return nil, errors.Join(fmt.Errorf("read %d points, but %d after the check", batch.Len(), again.Len()), err)
	}
	var points []string
	for i := range batch.Len() {
		if again.At(i) != batch.At(i) {
			return nil, fmt.Errorf("read %v, but %v after the check", batch.At(i), again.At(i))
		}
		p := batch.At(i)
		point := fmt.Sprintf("%s %s %s %x", r.Names()[p.Item], vqt.AppendTime(nil, p.Time), vqt.AppendJSON(nil, p.Value), p.Quality)
		if strings.Contains(string(pointfile.AppendJSON(nil, "", p)), `,"type":`) {
			point += " " + p.Value.Type.String()
		}
		points = append(points, point)
	}
	return points, nil
}

func expect(t *testing.T, text string, options pointfile.Options, want ...string) {
	t.Helper()
	if got, err := read(text, options); err != nil || !slices.Equal(got, want) {
		t.Errorf("%.300q\n got %q, %v\nwant %q", text, got, err, want)
	}
}

func expectError(t *testing.T, text string, options pointfile.Options, line int, cause string) {
	t.Helper()
	got, err := read(text, options)
	if placed, ok := errors.AsType[*pointfile.LineError](err); !ok || placed.Line != line || !strings.Contains(err.Error(), cause) {
		t.Errorf("%.300q\n got %.300q, %v\nwant line %d: %s", text, got, err, line, cause)
	}
}

var utc = pointfile.Options{Zone: time.UTC}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "item,time,value\npümp/flow,2020-03-01T08:00:00Z,1212.5\nlevel,2020-03-14T18:00:00Z,7\n"
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(replace(",", "\t", "\n", "\r\n"))
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM and CRLF":     "\ufeff" + replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"no last line end": strings.TrimSpace(clean),
		"separate accents": replace("ü", "u\u0308"),
		"decimal commas":   replace(",", ";", ".", ","),
		"quoted decimal":   replace("1212.5", `"1212,5"`),
		"thousands commas": replace("1212.5", `"1,212.5"`),
		"thousands points": replace(",", ";", "1212.5", "1.212,5"),
		"thousands spaces": replace(",", ";", "1212.5", "1\u00a0212,5"),
		"exponent":         replace("1212.5", "1.2125E+03"),
		"pipes":            replace(",", "|"),
		"spaces":           replace(",", " , "),
		"all quoted":       strings.TrimSuffix(`"`+replace(",", `", "`, "\n", "\"\n\""), `"`),
		"synonyms":         replace("item", "Tag Name", "time", "TIMESTAMP (UTC)", "value", "Val", "Z,", ","),
		"empty rows":       "\n" + replace("\n", "\n\n  \n,,\n"),
		"empty column":     replace("\n", ",\n"),
		"unknown column":   replace("value\n", "value,note\n", "\n", ",\"two\nlines, \"\"quoted\"\"\"\n"),
		"title":            "sep=,\nLine 3 export,,\nDate,2020-04-01\n\n" + clean,
		"day first":        replace("2020-03-01T", "01/03/2020 ", "2020-03-14T", "14/03/2020 "),
		"month first":      replace("2020-03-01T08:00:00", "3/1/20 8:00 AM ", "2020-03-14T18:00:00", "3/14/20 6:00 PM "),
		"date column":      replace("time", "Date,Time", "T", ","),
		"column order":     "value,time,item\n1212.5,1583049600,pümp/flow\n7,1584208800000,level",
		"JSON Lines": `{"item": "p\u00fcmp/flow", "value": 1212.5, "quality": "Good", "time": 1583049600000}` + "\r\n\r\n" +
			` { "Time" : "2020-03-14 19:00+01" , "VALUE":7,"item":"level","quality":null} `,
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, text, pointfile.Options{}, "pümp/flow 2020-03-01T08:00:00Z 1212.5 0", "level 2020-03-14T18:00:00Z 7 0")
		})
	}
}

func TestWide(t *testing.T) {
	const at = " 2021-05-10T00:00:00Z "
	expect(t, ",Flow (m3/h),a^b\n2021-05-10,1.5,\n2021-05-10,,on\n", utc, "Flow (m3^/h)"+at+"1.5 0", "a^^b"+at+`"on" 0`)
	expect(t, "timestamp,value\n2021-05-10,1\n", utc, "value"+at+"1 0")
	expect(t, "Report\n\nZeitpunkt;Druck, vorn\n10.05.2021;1,5\n", utc, "Druck, vorn"+at+"1.5 0")
	expect(t, "\"Flow\n(l)\",Time\n2,2021-05-10\n", utc, "Flow (l)"+at+"2 0")
	expect(t, ",time,a\n0,2021-05-10,2\n", utc, "a"+at+"2 0")
	expect(t, ",a\n1620604800,2\n", utc, "a"+at+"2 0")
	expect(t, "time,a,quality\n2021-05-10,2,uncertain\n2021-05-10,,bad\n", utc, "a"+at+"2 40000000", "a"+at+"null 80000000")
	expect(t, ",a,b\n2021-05-09,,\n2021-05-10,2,\n", utc, "a"+at+"2 0")
	expect(t, "Report,\n2021-06-01,\ntime,a\n2021-05-10,2\n", utc, "a"+at+"2 0")
	expect(t, "time,a\n", utc)
}

func TestCells(t *testing.T) {
	for cells, want := range map[string]string{
		"1,,":                       "1 0",
		"1.0,0x40000000,":           "1.0 40000000",
		"-0.0,192,":                 "-0.0 c0",
		"9007199254740993,,":        "9007199254740993 0",
		"-9223372036854775808,,":    "-9223372036854775808 0",
		"18446744073709551615,,":    "18446744073709551615 0 uint64",
		"1,BadSensorFailure,":       "1 808c0000",
		"1,Good_LocalOverride,":     "1 960000",
		"1,Questionable,":           "1 40000000",
		"TRUE,,":                    "true 0",
		"-inf,,":                    `"-Infinity" 0 float64`,
		",bad,":                     "null 80000000",
		"#DIV/0!,,":                 "null 80000000",
		"0x10,,":                    `"0x10" 0`,
		"10.100.200.123,,":          `"10.100.200.123" 0`,
		`12" pipe,,`:                `"12\" pipe" 0`,
		`" a,""b"" ",,`:             `" a,\"b\" " 0`,
		"007,,string":               `"007" 0`,
		"1,,bool":                   "true 0",
		"3,,Float32":                "3.0 0 float32",
		"aGk=,,bytes":               `"aGk=" 0 bytes`,
		"2020-01-01,,datetime":      `"2020-01-01T00:00:00Z" 0 datetime`,
		`"""=1""",,json:string`:     `"=1" 0`,
		`"[1, 2]",,int16[]`:         "[1,2] 0 int16[]",
		`"1,5",uncertain,float64`:   "1.5 40000000",
		"\u22121.5,2147483648.0,  ": "-1.5 80000000",
	} {
		expect(t, "item,time,value,quality,type\na,2020-01-01,"+cells, utc, "a 2020-01-01T00:00:00Z "+want)
	}
}

func TestDecimalMark(t *testing.T) {
	file := func(separator string, values ...string) string {
		row := "\n2020-01-01" + separator
		return "time" + separator + "a" + row + strings.Join(values, row)
	}
	points := func(values ...string) []string {
		for i, v := range values {
			values[i] = "a 2020-01-01T00:00:00Z " + v + " 0"
		}
		return values
	}
	expect(t, file("\t", "1.234"), utc, points("1.234")...)
	expect(t, file(";", "1,234"), utc, points("1.234")...)
	expect(t, file(";", "1.234", "2.5"), utc, points("1.234", "2.5")...)
	expectError(t, file(";", "987", "1.234"), utc, 3, "may be 1234 or 1.234")
	expect(t, file("\t", "1,234", "2,5"), utc, points("1.234", "2.5")...)
	expect(t, file("\t", "1,234", "2.5"), utc, points("1234", "2.5")...)
	expect(t, file(";", "1.234", "2,5"), utc, points("1234", "2.5")...)
	expect(t, file(";", "1.234"), pointfile.Options{Zone: time.UTC, Decimal: pointfile.Comma}, points("1234")...)
	expect(t, file(",", "1", "off"), pointfile.Options{Zone: time.UTC, MixedTypes: true}, points("1", `"off"`)...)
	expectError(t, file("\t", "1", "1,234"), utc, 3, "--decimal")
	expectError(t, file(";", "1.5", "1.5", "2,5"), utc, 4, "decimal point")
}

func TestBadCSV(t *testing.T) {
	const long = "item,time,value,quality,type\n"
	for _, c := range []struct {
		text  string
		line  int
		cause string
	}{
		{"  2.3e-01  3.6e+03\n  2.4e-01  3.7e+03\n", 1, "no time column"},
		{"a,b\n" + strings.Repeat("1,2\n", 200), 1, "no time column"},
		{"item,value\na,1\n", 1, "no time column"},
		{"2020-01-01,1\n2020-01-02,2\n", 1, "no header"},
		{"item,time,quality\n", 1, `no column "value"`},
		{"item,time,value,Value\n", 1, "two columns"},
		{"time,a,a\n", 1, "two columns"},
		{"time,,b\n2020-01-01,1,2\n", 2, "column 2"},
		{"time,a\n2020-01-01,1,5\n", 2, "3 cells and the header 2"},
		{"time,a,b\n2020-01-01,1\n", 2, "2 cells and the header 3"},
		{"time,a\n,bar\n", 2, "time is empty"},
		{",a\n,bar\n2020-01-01,1\n", 2, "row of units"},
		{"time,a\n2020-01-01,1\r\n\r\nTotal,1\n", 4, `"Total" is not a time`},
		{"time,a\n2020-01-01,1\n2020-01-01,about 2\n", 3, "--mixed-types"},
		{"time,a\n2020-01-01,about 2\n2020-01-01,1\n", 3, "line 2 is text"},
		{"time,a\n2020-01-01,\"one\n2020-01-01,two\n", 2, "never closed"},
		{"time,a\n2020-01-01,\"one\ntwo\"\n2020-01-01,caf\xe9\n", 4, "not UTF-8"},
		{long + ",2020-01-01,1,,", 2, "name is empty"},
		{long + "a//b,2020-01-01,1,,", 2, "a//b"},
		{long + "a,2020-01-01,1,fine,", 2, "quality"},
		{long + "a,2020-01-01,1,,real", 2, "unknown type"},
		{long + "a,2020-01-01,300,,int8", 2, "does not fit int8"},
		{long + "a,2020-01-01,9007199254740993.0,,int64", 2, "exact"},
		{long + "a,2020-01-01,18446744073709551616,,", 2, "64 bits"},
		{long + `a,2020-01-01,"""",,json:string`, 2, "written as JSON"},
		{long + "a,2020-01-01,1e999,,", 2, "too large"},
	} {
		expectError(t, c.text, utc, c.line, c.cause)
	}
	if _, err := read(" \n", utc); err == nil || !strings.Contains(err.Error(), "empty") {
		t.Errorf("an empty file gave %v", err)
	}
}

func TestValueTooLarge(t *testing.T) {
	expectError(t, "time,a\n2020-01-01,"+strings.Repeat("x", vqt.MaxValueSize+1), utc, 2, "the limit is")
}

func TestNotes(t *testing.T) {
	r := pointfile.NewReader(strings.NewReader("Export\nitem,time,value,unit\n"), utc)
	if _, err := readAll(r); err != nil {
		t.Fatal(err)
	}
	if want := []string{"skipped the text above the header in line 2", `ignored column 4 ("unit")`}; !slices.Equal(r.Notes(), want) {
		t.Errorf("got %q", r.Notes())
	}
}

func TestOriginsHaveEachPointsLine(t *testing.T) {
	const text = "Title\ntime,a,b\n2020-01-01,1,\"x\ny\"\n\n2020-01-02,2,\n2020-01-03,3,\n2020-01-04,4,z\n"
	summary, err := pointfile.Check(strings.NewReader(text), int64(len(text)), utc, goOn)
	for _, r := range []*pointfile.Reader{pointfile.NewReader(strings.NewReader(text), utc), summary.Reader(nil)} {
		if err := errors.Join(err, r.Read(new(vqt.Batch))); err != nil || !slices.Equal(r.Origins().Lines, []int{3, 3, 6, 7, 8, 8}) {
			t.Errorf("got %v, %v", r.Origins(), err)
		}
	}
}

func TestErrorComesAfterEarlierRowsAndWithoutItsOwn(t *testing.T) {
	batch, err := readAll(pointfile.NewReader(strings.NewReader("time,a,b\n2020-01-01,1,2\n2020-01-02,3,x\n"), utc))
	if batch.Len() != 2 || err == nil {
		t.Errorf("got %d points and %v", batch.Len(), err)
	}
}

func TestFailedReadIsNotTheEnd(t *testing.T) {
	broken := errors.New("broken")
	batch, err := readAll(pointfile.NewReader(io.MultiReader(strings.NewReader("time,a\n2020-01-01,1\n2020-01-02,12"), iotest.ErrReader(broken)), utc))
	if batch.Len() != 1 || !errors.Is(err, broken) {
		t.Errorf("got %d points and %v", batch.Len(), err)
	}
}

func TestReadDoesNotWaitOnceItHasPoints(t *testing.T) {
	for _, text := range []string{"time,a\r\n2020-01-01,1\r\n2020-01", `{"item":"a","value":1}` + "\n\n"} {
		pipe, producer := io.Pipe()
		go func() { _, _ = io.WriteString(producer, text) }()
		var batch vqt.Batch
		if err := pointfile.NewReader(pipe, utc).Read(&batch); err != nil || batch.Len() != 1 {
			t.Errorf("got %d points and %v", batch.Len(), err)
		}
	}
}

func TestReadsAreBounded(t *testing.T) {
	for _, value := range []string{"1", strings.Repeat("x", 200)} {
		var batch vqt.Batch
		text := "time,a\n" + strings.Repeat("2020-01-01,"+value+"\n", 20_000)
		if err := pointfile.NewReader(strings.NewReader(text), utc).Read(&batch); err != nil || batch.Len() > 10_000 || batch.Size() > 3<<19 {
			t.Errorf("got %d points of %d bytes and %v", batch.Len(), batch.Size(), err)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	const items, scans = 1000, 200
	var long, wide, single, commas, lines strings.Builder
	long.WriteString("item,time,value\n")
	single.WriteString("time,value\n")
	commas.WriteString("time;value\n")
	wide.WriteString("time")
	for i := range items {
		fmt.Fprintf(&wide, ",pump%d", i)
	}
	for n := range items * scans {
		item, value := fmt.Sprintf("site1/line3/pump%d/pressure", n%items), fmt.Sprintf("%.2f", float64(n*7919%100_000)/100)
		scan, own := time.Unix(1.7e9+int64(n/items), 0).UTC().Format(time.RFC3339), time.Unix(1.72e9+int64(n), 0).UTC()
		if n%items == 0 {
			wide.WriteString("\n" + scan)
		}
		wide.WriteString("," + value)
		fmt.Fprintf(&long, "%s,%s,%s\n", item, scan, value)
		fmt.Fprintf(&single, "%s,%s\n", own.Format(time.DateTime), value)
		fmt.Fprintf(&commas, "%s;%s\n", own.Format("02.01.2006 15:04:05"), strings.Replace(value, ".", ",", 1))
		fmt.Fprintf(&lines, `{"item": %q, "value": %s, "time": %q}`+"\n", item, value, scan)
	}
	book := excelize.NewFile()
	sheet, _ := book.NewStreamWriter("Sheet1")
	_ = sheet.SetRow("A1", []any{"time", "a", "b", "c", "d"}) // the check below would fail
	for n := range items * scans / 4 {
		v := float64(n*7919%100_000) / 100
		_ = sheet.SetRow(fmt.Sprint("A", n+2), []any{time.Unix(1.72e9+int64(n), 0).UTC(), v, v + 1, v + 2, v + 3})
	}
	_ = sheet.Flush()
	packed, _ := book.WriteToBuffer()
	_ = book.Close()
	options := pointfile.Options{Zone: zone(b, "Europe/Berlin"), OpenWorkbook: xlsx.Open}
	for name, text := range map[string]string{
		"long": long.String(), "wide": wide.String(), "single": single.String(), "commas": commas.String(), "json": lines.String(),
		"gzip": gzipped(long.String()), "xlsx": packed.String(),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := pointfile.Check(strings.NewReader(text), int64(len(text)), options, goOn); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N)*items*scans/b.Elapsed().Seconds(), "points/s")
		})
	}
}
