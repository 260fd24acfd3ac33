package modelfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/pointfile"
	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

// pathHeadings are as pointfile.Row.Column takes them.
const pathHeadings = "path itempath tagpath item itemname tag tagname name pointname variable signal"

// tagColumns gives the headings of each property of an item that has a column.
func tagColumns() map[string]string {
	return map[string]string{
		"type":          "type datatype valuetype",
		"units":         "units unit engineeringunits engineeringunit engunits engunit eu uom unitofmeasure einheit",
		"description":   "description desc descriptor beschreibung",
		"display_alias": "displayalias displayname alias",
		"archive":       "archive",
		"enabled":       "enabled",
	}
}

// TagOptions say how to read a tag list.
type TagOptions struct {
	// Under is where relative names start. The default is the master.
	Under string
	pointfile.Options
}

// ReadAny reads a tag list if the name is that of a table, and otherwise a model file.
func ReadAny(r io.Reader, name string, options TagOptions) ([]*penstockv1.Edit, error) {
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
	if slices.Contains([]string{".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls"}, extension) {
		return readTags(r, name, options)
	}
	return Read(r, name)
}

// tagList makes an item of each row of a table.
type tagList struct {
	name, under string
	edits       []*penstockv1.Edit
	seen        map[string]int // the line of each path
	size        int            // of the edits
	checker     model.Checker
}

// tagLayout has the columns of one header.
type tagLayout struct {
	header     []string
	path       int
	properties map[string]int
	// custom are all the others.
	custom []int
}

func readTags(r io.Reader, name string, options TagOptions) ([]*penstockv1.Edit, error) {
	under, err := model.Resolve(model.MasterPath, cmp.Or(options.Under, model.MasterPath))
	if err != nil {
		return nil, err
	}
	list := &tagList{name: name, under: under, seen: map[string]int{}}
	err = pointfile.ReadList(r, options.Options, pathHeadings, func(header pointfile.Row) (func(pointfile.Row) error, error) {
		layout, err := layOutTags(header)
		return func(row pointfile.Row) error { return list.add(layout, row) }, err
	})
	if fault, placed := errors.AsType[*pointfile.LineError](err); placed {
		return nil, model.Invalid("%s:%d: %w", list.file(fault.Sheet), fault.Line, fault.Err)
	} else if err != nil {
		return nil, model.Invalid("%s: %w", name, err)
	}
	return list.edits, nil
}

func (l *tagList) file(sheet string) string {
	if sheet == "" {
		return l.name
	}
	return l.name + "[" + sheet + "]"
}

func layOutTags(header pointfile.Row) (tagLayout, error) {
	layout := tagLayout{header: header.Cells, path: header.Column(pathHeadings), properties: map[string]int{}}
	taken := map[int]bool{layout.path: true}
	for property, headings := range tagColumns() {
		if column := header.Column(headings); column >= 0 {
			layout.properties[property], taken[column] = column, true
		}
	}
	if header.Column("time timestamp") >= 0 && header.Column("value") >= 0 {
		return layout, errors.New("this is a file of points, with times and values: use ctl push")
	}
	seen := map[string]bool{}
	for column, name := range header.Cells {
		layout.header[column] = norm.NFC.String(strings.ReplaceAll(name, "\n", " "))
		if name != "" && seen[strings.ToLower(name)] {
			return layout, fmt.Errorf("two columns are named %.60q", name)
		}
		// A first column with no heading has the row numbers that pandas and R write.
		if seen[strings.ToLower(name)] = true; !taken[column] && (column > 0 || name != "") {
			layout.custom = append(layout.custom, column)
		}
	}
	return layout, nil
}

func (l *tagList) add(layout tagLayout, row pointfile.Row) error {
	if layout.isTotal(row.Cells) {
		return fmt.Errorf("%q looks like a row of totals: delete it, or if it is an item, give it a type or its full path", row.Cells[layout.path])
	}
	path, err := model.Resolve(l.under, norm.NFC.String(row.Cells[layout.path]))
	if err != nil {
		return err
	}
	if first, twice := l.seen[path]; twice {
		return fmt.Errorf("%s is listed twice, first on line %d", path, first)
	}
	l.seen[path] = row.Line
	properties, err := layout.read(row.Cells)
	if err == nil {
		err = l.checker.Check(kind.ItemKind, properties)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	edit := &penstockv1.Edit{
		Operation: penstockv1.Operation_OPERATION_PUT, Path: path, Kind: string(kind.ItemKind), Properties: properties,
		File: l.file(row.Sheet), Lines: fmt.Sprintln(row.Line, ""),
	}
	if l.size += proto.Size(edit); l.size > model.MaxChange {
		return fmt.Errorf("the items up to here take more than %s, the limit for one change: split the file", kind.Size(model.MaxChange))
	}
	l.edits = append(l.edits, edit)
	return nil
}

// isTotal knows the row that a spreadsheet adds below a table, whose other cells are sums or empty.
func (t tagLayout) isTotal(cells []string) bool {
	name := strings.ToLower(strings.TrimRight(cells[t.path], ": "))
	if !slices.Contains([]string{"total", "totals", "grand total", "sum", "summe", "gesamt", "ergebnis", "totale", "totaal"}, name) {
		return false
	}
	return !strings.ContainsFunc(strings.Join(slices.Concat(cells[:t.path], cells[t.path+1:]), ""), unicode.IsLetter)
}

// read gives a row's properties as JSON. An empty cell sets none.
func (t tagLayout) read(cells []string) (string, error) {
	values, custom := map[string]any{}, map[string]string{}
	for property, column := range t.properties {
		switch cell := cells[column]; {
		case cell == "":
		case property == "type":
			values[property] = typeName(cell)
		case property == "enabled" && (cell == "0" || cell == "1"):
			values[property] = cell == "1"
		default:
			values[property] = schema.Root(kind.ItemKind).Member(property).Bare(cell)
		}
	}
	for _, column := range t.custom {
		switch name, cell := t.header[column], cells[column]; {
		case cell == "":
		case name == "":
			return "", fmt.Errorf("column %d has %.60q, but no heading", column+1, cell)
		default:
			custom[name] = cell
		}
	}
	if len(custom) > 0 {
		values["custom"] = map[string]any{"properties": custom}
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(values)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// typeName knows the names of IEC 61131-3 and OPC UA too, except int and float, whose widths differ between systems.
func typeName(cell string) string {
	switch name := strings.ToLower(cell); name {
	case "boolean":
		return "bool"
	case "sint", "sbyte":
		return "int8"
	case "dint":
		return "int32"
	case "lint":
		return "int64"
	case "usint", "byte":
		return "uint8"
	case "word":
		return "uint16"
	case "udint", "dword":
		return "uint32"
	case "ulint", "lword":
		return "uint64"
	case "real", "single":
		return "float32"
	case "lreal", "double":
		return "float64"
	case "text", "wstring":
		return "string"
	default:
		return name
	}
}
