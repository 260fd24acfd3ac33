package stdlib

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
)

// openOS gives the functions of time. Their zone is UTC, so that a script means
// the same on every node that it may move to.
func openOS(m *machine.Machine, library *lua.LTable) {
	register(m, library, functions{
		"clock":    func(m *machine.Machine) int { return m.Return(m.Number(m.Clock().Seconds())) },
		"date":     osDate,
		"difftime": func(m *machine.Machine) int { return m.Return(m.Int(m.IntArg(1) - m.IntArg(2))) },
		"time":     osTime,
	})
}

func osTime(m *machine.Machine) int {
	if !m.Has(1) {
		return m.Return(m.Int(time.Now().Unix()))
	}
	table := m.TableArg(1)
	get := func(name string, otherwise lua.LValue) int {
		v := m.Index(table, lua.LString(name))
		if v == lua.LNil {
			if v = otherwise; v == nil {
				m.Raise("field '%s' missing in date table", name)
			}
		}
		v, _ = machine.ToNumber(v)
		n, ok := number.Exact(v)
		if !ok {
			m.Raise("field '%s' is not an integer", name)
		} else if n.Magnitude > math.MaxInt32 {
			m.Raise("field '%s' is out-of-bound", name)
		}
		return int(n.Bits())
	}
	second, minute, hour := get("sec", lua.LNumber(0)), get("min", lua.LNumber(0)), get("hour", lua.LNumber(12))
	day, month, year := get("day", nil), get("month", nil), get("year", nil)
	t := time.Date(year, time.Month(month), day, hour, minute, second, 0, time.UTC)
	setDate(m, table, t)
	return m.Return(m.Int(t.Unix()))
}

func setDate(m *machine.Machine, table *lua.LTable, t time.Time) {
	values := [...]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), int(t.Weekday()) + 1, t.YearDay()}
	for i, name := range [...]string{"year", "month", "day", "hour", "min", "sec", "wday", "yday"} {
		m.Set(table, lua.LString(name), m.Int(int64(values[i])))
	}
	m.Set(table, lua.LString("isdst"), lua.LFalse)
}

func osDate(m *machine.Machine) int {
	format, t := strings.TrimPrefix(m.OptString(1, "%c"), "!"), time.Now().UTC()
	if m.Has(2) {
		seconds := m.IntArg(2)
		m.Require(-number.Limit < seconds && seconds < number.Limit, 2, "time out-of-bounds")
		t = time.Unix(seconds, 0).UTC()
	}
	if format == "*t" {
		table := m.NewList(nil)
		setDate(m, table, t)
		return m.Return(table)
	}
	b := m.NewBuilder()
	for {
		text, rest, found := strings.Cut(format, "%")
		if b.Add(text); !found {
			return m.Return(b.Finish())
		}
		if strings.HasPrefix(rest, "E") || strings.HasPrefix(rest, "O") { // the C locale has no other forms
			rest = rest[1:]
		}
		ok := rest != ""
		if ok {
			b.Bytes, ok = appendDate(b.Bytes, t, rest[0])
		}
		if !ok {
			m.BadArgument(1, fmt.Sprintf("invalid conversion specifier '%%%.20s'", rest))
		}
		format = rest[1:]
		m.Poll()
	}
}

// appendDate knows the conversions of C's strftime.
func appendDate(dst []byte, t time.Time, conversion byte) (text []byte, ok bool) {
	const conversions = "aAbBcdDeFhHIjmMnprRStTxXyzZ"
	if at := strings.IndexByte(conversions, conversion); at >= 0 {
		return t.AppendFormat(dst, [len(conversions)]string{
			"Mon", "Monday", "Jan", "January", time.ANSIC, "02", "01/02/06", "_2", time.DateOnly, "Jan", "15", "03", "002", "01",
			"04", "\n", "PM", "03:04:05 PM", "15:04", "05", "\t", time.TimeOnly, "01/02/06", time.TimeOnly, "06", "-0700", "MST",
		}[at]), true
	}
	isoYear, isoWeek := t.ISOWeek()
	sinceSunday, sinceMonday := int(t.Weekday()), (int(t.Weekday())+6)%7
	switch conversion {
	case 'Y':
		return strconv.AppendInt(dst, int64(t.Year()), 10), true
	case 'G':
		return strconv.AppendInt(dst, int64(isoYear), 10), true
	case 'u':
		return append(dst, byte('1'+sinceMonday)), true
	case 'w':
		return append(dst, byte('0'+sinceSunday)), true
	case 'C':
		return fmt.Appendf(dst, "%02d", t.Year()/100), true
	case 'g':
		return fmt.Appendf(dst, "%02d", isoYear%100), true
	case 'U':
		return fmt.Appendf(dst, "%02d", (t.YearDay()+6-sinceSunday)/7), true
	case 'V':
		return fmt.Appendf(dst, "%02d", isoWeek), true
	case 'W':
		return fmt.Appendf(dst, "%02d", (t.YearDay()+6-sinceMonday)/7), true
	}
	return append(dst, '%'), conversion == '%'
}
