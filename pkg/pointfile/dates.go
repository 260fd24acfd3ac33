package pointfile

import (
	"fmt"
	"time"
)

// yearPlace is where a date such as 24/03/13 has its year.
type yearPlace uint8

const (
	yearUnknown yearPlace = iota
	yearLast
	yearFirst
	// yearFirstOnTrial is for finding out whether anything in a file speaks against it.
	yearFirstOnTrial
)

// dates finds the order of day, month and year in one file.
// Both are given as options, or else set by the first date that shows them.
type dates struct {
	order DateOrder
	year  yearPlace
	// previous is the latest date, as written, while year first is on trial.
	previous stamp
	// note tells of a year that only custom has placed.
	note string
}

func newDates(o Options) dates {
	switch o.DateOrder {
	case "":
		return dates{order: o.dayOrder, year: o.shortYear}
	case YearFirst:
		return dates{order: YearFirst, year: yearFirst}
	}
	return dates{order: o.DateOrder, year: yearLast}
}

// arrange puts right a stamp that was read as day, month and year.
func (d *dates) arrange(t *stamp, text string) error {
	turned := *t
	turned.year, turned.day = fullYear(t.day), t.year%100
	switch {
	case d.year == yearFirst && t.shortYear:
		*t = turned
		return nil
	case t.mark == 0: // a month's name, as in 24-Mar-13, follows its day
		return nil
	case d.year == yearLast || d.year == yearFirst:
		return d.arrangeDay(t, text)
	}
	_, possible := turned.wall()
	switch possible = possible && t.shortYear; {
	case d.year == yearFirstOnTrial && (!possible || d.previous.meetsAtMidnight(*t)):
		return contradiction{fmt.Errorf("%q is not year-first", text)}
	case d.year == yearFirstOnTrial:
		d.previous, *t = *t, turned
		return nil
	case !possible:
		d.year = yearLast
	case turned.year == t.year:
	case t.mark == '.':
		d.year, d.note = yearLast, fmt.Sprintf("took %q to be in %d, as dates with points mostly end with their year (see --date-order)", text, t.year)
	default:
		orders := "day-first"
		if t.day <= 12 {
			orders += ", month-first"
		}
		return doubt{
			fmt.Errorf("%q may be in %d or in %d: pass --date-order %s or year-first", text, t.year, turned.year, orders),
			[2]func(*Options){
				func(o *Options) { o.shortYear = yearLast },
				func(o *Options) { o.shortYear = yearFirstOnTrial },
			},
		}
	}
	return d.arrangeDay(t, text)
}

// meetsAtMidnight reports whether two stamps are on two days, and at most an hour apart.
func (t stamp) meetsAtMidnight(other stamp) bool {
	a, _ := t.wall()
	b, _ := other.wall()
	return t.day != other.day && max(a-b, b-a) <= int64(time.Hour/time.Second)
}

// arrangeDay settles which of the first two numbers is the day.
func (d *dates) arrangeDay(t *stamp, text string) error {
	var shown DateOrder
	switch {
	case d.order != YearFirst && (t.day == t.month || t.day > 12 && t.month > 12):
		return nil
	case t.day > 12 || d.order == YearFirst:
		shown = DayFirst
	case t.month > 12:
		shown = MonthFirst
	case d.order != "":
		shown = d.order
	case t.mark == '.':
		shown = DayFirst
	default:
		return doubt{
			fmt.Errorf("%q may have the day or the month first: pass --date-order day-first or month-first", text),
			[2]func(*Options){
				func(o *Options) { o.dayOrder = DayFirst },
				func(o *Options) { o.dayOrder = MonthFirst },
			},
		}
	}
	if d.order != "" && d.order != shown {
		return contradiction{fmt.Errorf("%q is not %s, as the file's other dates are: mend it, or check --date-order", text, d.order)}
	}
	if d.order = shown; shown == MonthFirst {
		t.day, t.month = t.month, t.day
	}
	return nil
}
