package workbook

import "github.com/xuri/nfp"

// numberKind is what a cell's format says that its number is.
type numberKind uint8

const (
	plain numberKind = iota
	date
	elapsed
)

type styleSheet struct {
	Formats []struct {
		ID   int    `xml:"numFmtId,attr"`
		Code string `xml:"formatCode,attr"`
	} `xml:"numFmts>numFmt"`
	Styles []struct {
		Format int `xml:"numFmtId,attr"`
	} `xml:"cellXfs>xf"`
}

func (s styleSheet) kinds() []numberKind {
	custom := map[int]numberKind{}
	for _, format := range s.Formats {
		if format.Code != "" {
			custom[format.ID] = kindOfCode(format.Code)
		}
	}
	kinds := make([]numberKind, len(s.Styles))
	for i, style := range s.Styles {
		var known bool
		if kinds[i], known = custom[style.Format]; !known {
			kinds[i] = kindOfBuiltIn(style.Format)
		}
	}
	return kinds
}

// kindOfBuiltIn takes a format's number in ECMA-376.
func kindOfBuiltIn(id int) numberKind {
	switch {
	case id == 46:
		return elapsed
	case id >= 14 && id <= 22, id >= 27 && id <= 36, id == 45, id == 47, id >= 50 && id <= 58:
		return date
	}
	return plain
}

func kindOfCode(code string) numberKind {
	parser, kind := nfp.NumberFormatParser(), plain
	for _, section := range parser.Parse(code) {
		for _, token := range section.Items {
			switch token.TType {
			case nfp.TokenTypeElapsedDateTimes:
				return elapsed
			case nfp.TokenTypeDateTimes:
				kind = date
			}
		}
	}
	return kind
}
