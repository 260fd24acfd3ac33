// Package workbook opens .xlsx files for pointfile. It streams just the values of cells, as ECMA-376
// stores them: a spreadsheet library gives a cell's digits or its kind, and takes 30 times as long for both.
package workbook

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zip"

	"penstock/pkg/pointfile"
)

const (
	// maxIndex bounds a part that is read whole, such as the list of styles.
	maxIndex = 64 << 20
	// maxTexts bounds the texts that cells share, each with the 16 bytes of its header.
	maxTexts = 1 << 30
)

// workbook is an open .xlsx file, held packed in memory.
type workbook struct {
	// parts are by their paths, in lower case and with a leading slash.
	parts  map[string]*zip.File
	names  []string
	sheets map[string]sheetEntry
	// epoch is the day that dates count from.
	epoch time.Time
	// kinds has an entry for each style.
	kinds []numberKind
	texts []string
}

type sheetEntry struct {
	part    string
	visible bool
}

// Open is for pointfile.Options.OpenWorkbook.
func Open(r io.Reader) (pointfile.Workbook, error) {
	packed, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return nil, err
	}
	b := &workbook{parts: map[string]*zip.File{}, sheets: map[string]sheetEntry{}}
	for _, file := range archive.File {
		b.parts[partPath("/", file.Name)] = file
	}
	root, err := b.relations("/")
	if err != nil {
		return nil, err
	}
	return b, b.load(root["officeDocument"])
}

func (b *workbook) Sheets() []string { return slices.Clone(b.names) }

func (b *workbook) Visible(name string) bool { return b.sheets[name].visible }

func (b *workbook) Rows(name string) func() ([]string, error) {
	s := &sheet{book: b, err: io.EOF} // as for a chart
	if part := b.sheets[name].part; part != "" {
		s.xml, s.err = b.scan(part)
	}
	return s.next
}

func (b *workbook) load(part string) error {
	var index struct {
		Properties struct {
			From1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Sheets []struct {
			Name     string `xml:"name,attr"`
			State    string `xml:"state,attr"`
			Relation string `xml:"id,attr"`
		} `xml:"sheets>sheet"`
	}
	if err := b.decode(part, &index); err != nil {
		return err
	}
	related, err := b.relations(part)
	if err != nil {
		return err
	} else if len(index.Sheets) == 0 {
		return errors.New("it has no sheet")
	}
	for _, s := range index.Sheets {
		b.names, b.sheets[s.Name] = append(b.names, s.Name), sheetEntry{related["worksheet#"+s.Relation], s.State == "" || s.State == "visible"}
	}
	if b.epoch = time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC); index.Properties.From1904 {
		b.epoch = time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	// Some writers refer to parts that they had no need to write.
	var styles styleSheet
	if part := related["styles"]; b.parts[part] != nil {
		err = b.decode(part, &styles)
	}
	if part := related["sharedStrings"]; b.parts[part] != nil && err == nil {
		err = b.loadTexts(part)
	}
	b.kinds = styles.kinds()
	return err
}

func (b *workbook) loadTexts(part string) error {
	s, err := b.scan(part)
	if err != nil {
		return err
	}
	for size := 0; s.find("si", "sst"); {
		text := s.richText("si")
		if size += 16 + len(text); size > maxTexts {
			return fmt.Errorf("its texts take more than the limit of %d GiB", maxTexts>>30)
		}
		b.texts = append(b.texts, text)
	}
	return s.err
}

// relations gives the parts that one refers to: by the last word of their type, and by that with # and their id.
func (b *workbook) relations(part string) (map[string]string, error) {
	var list struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Type   string `xml:",attr"`
			Target string `xml:",attr"`
		}
	}
	dir, name := path.Split(part)
	err := b.decode(dir+"_rels/"+name+".rels", &list)
	related := map[string]string{}
	for _, r := range list.Relationship {
		target := partPath(dir, r.Target)
		related[path.Base(r.Type)], related[path.Base(r.Type)+"#"+r.ID] = target, target
	}
	return related, err
}

func partPath(dir, name string) string {
	if name = strings.ToLower(strings.ReplaceAll(name, `\`, "/")); path.IsAbs(name) {
		dir = "/"
	}
	return path.Join(dir, name)
}

func (b *workbook) decode(part string, into any) error {
	r, err := b.open(part)
	if err != nil {
		return err
	}
	if b.parts[part].UncompressedSize64 > maxIndex {
		return fmt.Errorf("its part %q is larger than the limit of %d MiB", part, maxIndex>>20)
	}
	return xml.NewDecoder(r).Decode(into)
}

// open unpacks a part once for its checksum, so that no damaged value is ever given.
func (b *workbook) open(part string) (io.Reader, error) {
	file := b.parts[part]
	if file == nil {
		return nil, fmt.Errorf("it lacks the part %q", part)
	}
	r, err := file.Open()
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	if err != nil {
		return nil, fmt.Errorf("its part %q is damaged: %w", part, err)
	}
	return file.Open()
}
