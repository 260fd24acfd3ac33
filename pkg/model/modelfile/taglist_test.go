package modelfile_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"

	"penstock/pkg/model"
	"penstock/pkg/model/modelfile"
	"penstock/pkg/pointfile"
	xlsx "penstock/pkg/pointfile/workbook"
)

// summary gives each edit's path, kind and properties, or the error.
func summary(t *testing.T, name, content string) string {
	t.Helper()
	edits, err := modelfile.ReadAny(strings.NewReader(content), name, modelfile.TagOptions{Under: "Line", Options: pointfile.Options{OpenWorkbook: xlsx.Open}})
	if err != nil {
		if !errors.Is(err, model.ErrInvalid) {
			t.Errorf("%v is not marked as invalid input", err)
		}
		return err.Error()
	}
	var lines []string
	for _, e := range edits {
		lines = append(lines, fmt.Sprint(e.Path, " ", e.Kind, " ", e.Properties))
	}
	return strings.Join(lines, "\n")
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestTagListsAsPeopleSaveThem(t *testing.T) {
	const clean = "path,type,units,description,PLC Address,Max\npümp/flow,float32,m3/h,Inlet,DB1.4,007\n/System/Core/level,,,,,\n"
	const want = `/System/Core/Line/pümp/flow Item {"custom":{"properties":{"Max":"007","PLC Address":"DB1.4"}},"description":"Inlet","type":"float32","units":"m3/h"}
/System/Core/level Item {}`
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	book := excelize.NewFile()
	defer book.Close()
	_, _ = book.NewSheet("Tags")
	_ = book.SetCellStr("Sheet1", "A1", "Read me")
	for i, line := range strings.Split(clean, "\n") {
		_ = book.SetSheetRow("Tags", fmt.Sprint("B", i+3), new(strings.Split(line, ",")))
	}
	workbook, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"clean.csv":      clean,
		"semicolons.CSV": "\ufeff" + replace(",", ";", "\n", "\r\n"),
		"unicode.txt":    utf16(replace(",", "\t"), unicode.LittleEndian),
		"titled.csv":     "Tags of line 3,,\n\n" + replace("\n", "\n,,,,,\n"),
		"synonyms.csv":   replace("path", "Tag Name", "type", "DATA TYPE", "units", "Eng. Units", "float32", "REAL"),
		"accents.csv":    replace("ü", "u\u0308"),
		"numbered.csv":   "," + replace("Max\n", "Max\n0,", "007\n", "007\n1,"),
		"packed.csv.gz":  gzipped(clean),
		"book.xlsx":      workbook.String(),
	} {
		if got := summary(t, name, content); got != want {
			t.Errorf("%s gave\n%s", name, got)
		}
	}
	if got := summary(t, "names.csv", "Tag\na, b\n"); got != "/System/Core/Line/a, b Item {}" {
		t.Errorf("a list of names alone gave %s", got)
	}
}

func TestBadTagLists(t *testing.T) {
	for content, want := range map[string]string{
		"":                            "tags.csv:1: found no header",
		"a,b\n1,2\n":                  "tags.csv:1: found no header",
		"tag,units\na,\n\na,bar\n":    "tags.csv:4: /System/Core/Line/a is listed twice, first on line 2",
		"tag,type\na,int\n":           "tags.csv:2: /System/Core/Line/a: type:",
		"tag,enabled\na,perhaps\n":    "tags.csv:2: /System/Core/Line/a: enabled:",
		"tag,units\n,bar\n":           "tags.csv:2: the name is empty",
		"tag,units\na,bar,1\n":        "tags.csv:2: the row has 3 cells",
		"tag,,units\na,x,bar\n":       `tags.csv:2: /System/Core/Line/a: column 2 has "x", but no heading`,
		"Title\ntag,area,Area\n":      "tags.csv:2: two columns are named",
		"tag,max\na,1\nTotal:,1\n":    `tags.csv:3: "Total:" looks like a row of totals`,
		"tag,units\nTotal,m3\n":       "/System/Core/Line/Total Item",
		"item,time,value\na,2024,1\n": "use ctl push",
	} {
		if got := summary(t, "tags.csv", content); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", content, got, want)
		}
	}
}

func TestModelFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `objects:
  - path: /System/Core/Out
    kind: Publisher
    order: lifo
    custom: {properties: {Area: North, area: South}}
    sink:
      kafka: {bootstrap_servers: "127.0.0.1:1", topic: Plant}
`
	want := summary(t, "clean.yaml", clean)
	if !strings.Contains(want, `"properties":{"Area":"North","area":"South"}`) {
		t.Fatal(want)
	}
	for name, content := range map[string]string{
		"utf16.yaml":     utf16(clean, unicode.BigEndian),
		"packed.yaml.gz": gzipped(clean),
		"case.yaml": strings.NewReplacer("objects", "Objects", "path", "PATH", "kind: Publisher", "Kind: publisher", "order: lifo", `Order: "LIFO"`,
			"custom: {properties", "Custom: {Properties", "kafka", "Kafka", "topic", "Topic").Replace(clean),
	} {
		if got := summary(t, name, content); got != want {
			t.Errorf("%s gave\n%s", name, got)
		}
	}
	if got := summary(t, "twice.yaml", clean+"    Order: fifo\n"); got != `twice.yaml:8: "order" is set twice, also on line 4` {
		t.Error(got)
	}
}
