package pointfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
)

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder string

// The date orders.
const (
	DayFirst   DateOrder = "day-first"
	MonthFirst DateOrder = "month-first"
	// YearFirst is for years of two digits.
	YearFirst DateOrder = "year-first"
)

// Decimal is the mark before a number's fraction in CSV.
type Decimal string

// The decimal marks.
const (
	Point Decimal = "point"
	Comma Decimal = "comma"
)

// QualityScheme says whose codes the numbers in a column of qualities are.
type QualityScheme string

// The schemes.
const (
	OPCUA QualityScheme = "opc-ua"
	OPCDA QualityScheme = "opc-da"
)

// Options settle what a file leaves open. With the zero value, the file must
// speak for itself.
type Options struct {
	// Zone is for times that give none.
	Zone *time.Location
	// InOrder says that each item's rows are oldest first, which tells apart
	// the two passes of an hour that daylight saving repeats.
	InOrder   bool
	DateOrder DateOrder
	Decimal   Decimal
	Quality   QualityScheme
	// Encoding is that of a text with no byte-order mark. The default is UTF-8.
	Encoding encoding.Encoding
	// MixedTypes lets an item of a CSV file have both numbers and text.
	MixedTypes bool
	// Sheets names the sheets to read of a workbook.
	Sheets []string
	// OpenWorkbook is workbook.Open, or nil to refuse workbooks.
	OpenWorkbook func(io.Reader) (Workbook, error)
	// Now gives the time of a point that has none. The default is time.Now.
	Now func() time.Time

	// shortYear, unless DateOrder is set, is where Check has found or is trying out a year of two digits.
	shortYear yearPlace
	// dayOrder is a DateOrder that leaves the place of the year open.
	dayOrder DateOrder
	// maxText, if set, bounds what gzip may unpack to, and rules out workbooks, which have no such bound.
	maxText int
}

// AddListFlags adds those of the flags that a list needs too.
func (o *Options) AddListFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.Sheets, "sheet", nil, "the `name` of a workbook's sheet to read, or * for all; may be repeated")
	flags.Func("encoding", "the `charset` of a table that is not Unicode, such as windows-1252 or shift_jis", func(name string) (err error) {
		if o.Encoding, err = htmlindex.Get(name); err != nil {
			return errors.New("use a name such as windows-1252, windows-1251, gbk or shift_jis")
		}
		return nil
	})
}

// AddFlags adds the flags that set the options, by the names that errors give.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.Func("timezone", "the `zone` of times that give none, such as UTC, Europe/Berlin or +01:00", func(name string) (err error) {
		o.Zone, err = ParseZone(name)
		return err
	})
	flags.BoolVar(&o.InOrder, "in-order", false, "each item's rows are oldest first, which settles the hour that daylight saving repeats")
	flags.Func("date-order", "the `order` of 01/02/2024: day-first, month-first, or year-first for 24/02/01", oneOf(&o.DateOrder, DayFirst, MonthFirst, YearFirst))
	flags.Func("decimal", "the decimal `mark` in CSV: point or comma", oneOf(&o.Decimal, Point, Comma))
	flags.Func("quality", "whose `codes` the qualities in CSV are: opc-ua, or opc-da where 192 is good", oneOf(&o.Quality, OPCUA, OPCDA))
	flags.BoolVar(&o.MixedTypes, "mixed-types", false, "let an item in CSV have both numbers and text")
	o.AddListFlags(flags)
}

func oneOf[T ~string](option *T, choices ...T) func(string) error {
	return func(text string) error {
		if *option = T(strings.ToLower(text)); !slices.Contains(choices, *option) {
			return fmt.Errorf("use one of %s", strings.ReplaceAll(strings.Trim(fmt.Sprint(choices), "[]"), " ", ", "))
		}
		return nil
	}
}
