package pointfile

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder string

// The date orders.
const (
	DayFirst   DateOrder = "day-first"
	MonthFirst DateOrder = "month-first"
)

// Decimal is the mark before a number's fraction in CSV.
type Decimal string

// The decimal marks.
const (
	Point Decimal = "point"
	Comma Decimal = "comma"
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
	// MixedTypes lets an item of a CSV file have both numbers and text.
	MixedTypes bool
	// Sheets names the sheets to read of a workbook.
	Sheets []string
	// Now gives the time of a point that has none. The default is time.Now.
	Now func() time.Time

	// maxText, if set, bounds what gzip may unpack to, and rules out workbooks, which have no such bound.
	maxText int
}

// SheetUsage describes the flag that sets Options.Sheets.
const SheetUsage = "the `name` of a workbook's sheet to read, or * for all; may be repeated"

// AddFlags adds the flags that set the options, by the names that errors give.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.Func("timezone", "the `zone` of times that give none, such as UTC, Europe/Berlin or +01:00", func(name string) (err error) {
		o.Zone, err = ParseZone(name)
		return err
	})
	flags.BoolVar(&o.InOrder, "in-order", false, "each item's rows are oldest first, which settles the hour that daylight saving repeats")
	flags.Func("date-order", "the `order` of 01/02/2024: day-first or month-first", either(&o.DateOrder, DayFirst, MonthFirst))
	flags.Func("decimal", "the decimal `mark` in CSV: point or comma", either(&o.Decimal, Point, Comma))
	flags.BoolVar(&o.MixedTypes, "mixed-types", false, "let an item in CSV have both numbers and text")
	flags.StringArrayVar(&o.Sheets, "sheet", nil, SheetUsage)
}

func either[T ~string](option *T, one, other T) func(string) error {
	return func(text string) error {
		if *option = T(strings.ToLower(text)); *option != one && *option != other {
			return fmt.Errorf("use one of %s, %s", one, other)
		}
		return nil
	}
}
