package pointfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"penstock/pkg/vqt"
)

// form is how a number is written, which decides its type.
type form uint8

const (
	notNumber form = iota
	integer
	float
)

func leadingDigits(s string) (digits, rest string) {
	n := 0
	for n < len(s) && s[n]-'0' <= 9 {
		n++
	}
	return s[:n], s[n:]
}

func cutSign(s string) (sign, rest string) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[:1], s[1:]
	}
	return "", s
}

// formOf knows plain decimal numbers only. strconv takes more, such as 0x10 and 1_000.
func formOf(s string) form {
	_, s = cutSign(s)
	whole, s := leadingDigits(s)
	if whole != "" && s == "" {
		return integer
	}
	fraction := ""
	if s != "" && s[0] == '.' {
		fraction, s = leadingDigits(s[1:])
	}
	if s != "" && s[0]|0x20 == 'e' {
		_, s = cutSign(s[1:])
		var exponent string
		if exponent, s = leadingDigits(s); exponent == "" {
			return notNumber
		}
	}
	if s != "" || whole == "" && fraction == "" {
		return notNumber
	}
	return float
}

// parseNumber gives a float64, an int64, or a uint64 if only that holds it.
func parseNumber(s string, f form) (vqt.Value, error) {
	if f == float {
		if v, ok := shortNumber(s, '.'); ok {
			return v, nil
		}
		x, err := strconv.ParseFloat(s, 64)
		if err != nil {
			return vqt.Value{}, fmt.Errorf("%.60s is too large for a float64", s)
		}
		return vqt.FloatValue(x), nil
	}
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return vqt.IntValue(n), nil
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(s, "+"), 10, 64)
	if err != nil {
		return vqt.Value{}, fmt.Errorf("the integer %.60s does not fit 64 bits: add .0 to make it a float", s)
	}
	return vqt.UintValue(n), nil
}

// shortNumber reads, in one pass, the usual number: at most 15 digits, with or without the decimal mark, and no exponent.
// Both its digits and its power of ten are exact in a float64, so their quotient is rounded correctly.
func shortNumber(s string, mark byte) (_ vqt.Value, ok bool) {
	sign, s := cutSign(s)
	digits, markAt := int64(0), -1
	for i := range len(s) {
		switch c := s[i]; {
		case c-'0' <= 9:
			digits = digits*10 + int64(c-'0')
		case c == mark && markAt < 0:
			markAt = i
		default:
			return vqt.Value{}, false
		}
	}
	switch {
	case len(s) > 16 || s == "" || len(s) == 1 && markAt == 0:
		return vqt.Value{}, false
	case markAt < 0 && sign == "-":
		return vqt.IntValue(-digits), true
	case markAt < 0:
		return vqt.IntValue(digits), true
	}
	x := float64(digits) / math.Pow10(len(s)-markAt-1)
	if sign == "-" {
		x = -x
	}
	return vqt.FloatValue(x), true
}

// parseWord reads the bools and floats that are spelled as words.
func parseWord(s string) (vqt.Value, bool) {
	switch strings.ToLower(s) {
	case "true", "wahr", "vrai", "verdadero": // a spreadsheet saves them in its own language
		return vqt.BoolValue(true), true
	case "false", "falsch", "faux", "falso":
		return vqt.BoolValue(false), true
	case "nan":
		return vqt.FloatValue(math.NaN()), true
	case "inf", "+inf", "infinity", "+infinity":
		return vqt.FloatValue(math.Inf(1)), true
	case "-inf", "-infinity":
		return vqt.FloatValue(math.Inf(-1)), true
	}
	return vqt.Value{}, false
}

// numbers reads the numbers of one CSV file, which share a decimal mark.
type numbers struct {
	// decimal is given as an option, or else set by the first number that has one.
	decimal Decimal
	given   bool
	// semicolons separate the cells, as they do where the comma is the decimal mark.
	semicolons bool
	// stored says that the cells are a sheet's, which keeps its numbers with a point. The mark is then for its text cells.
	stored bool
}

// usual spares most cells the work of plain, once the mark is known.
func (n *numbers) usual(cell string) (vqt.Value, bool) {
	switch {
	case n.decimal == Point || n.stored:
		return shortNumber(cell, '.')
	case n.decimal == Comma:
		return shortNumber(cell, ',')
	}
	return vqt.Value{}, false
}

// plain respells a number with a decimal point and no thousands marks. Other
// text comes back as it is.
func (n *numbers) plain(cell string) (string, form, error) {
	if f := formOf(cell); f == integer || f == float && (n.decimal == Point || n.stored) {
		return cell, f, nil
	}
	withPoint, withComma := respell(cell, ".", ","), respell(cell, ",", ".")
	if n.decimal != Comma && !strings.Contains(cell, ",") && strings.Count(cell, ".") > 1 {
		withComma = "" // an address such as 10.100.200.123
	}
	switch {
	case withPoint == "" && withComma == "":
		return cell, notNumber, nil
	case withPoint == withComma:
		return withPoint, formOf(withPoint), nil
	case n.decimal != "":
	case withPoint == "":
		n.decimal = Comma
	case withComma == "" || strings.Contains(cell, ".") && !n.semicolons:
		n.decimal = Point
	case n.semicolons && strings.Contains(cell, ","):
		n.decimal = Comma
	default:
		return "", 0, decimalDoubt(fmt.Errorf("%.60q may be %s or %s: pass --decimal comma or --decimal point", cell, withComma, withPoint))
	}
	text := withPoint
	if n.decimal == Comma {
		text = withComma
	}
	if text != "" {
		return text, formOf(text), nil
	}
	err := fmt.Errorf("%.60q does not have the decimal %s of the file's other numbers: mend the cell, or check --decimal", cell, n.decimal)
	if n.given {
		return "", 0, contradiction{err}
	}
	return "", 0, decimalDoubt(err)
}

func decimalDoubt(err error) doubt {
	return doubt{err, [2]func(*Options){
		func(o *Options) { o.Decimal = Point },
		func(o *Options) { o.Decimal = Comma },
	}}
}

// respell gives a number's plain spelling if it reads with these marks, or else "".
func respell(s, decimal, thousands string) string {
	sign, s := cutSign(s)
	if rest, ok := strings.CutPrefix(s, "\u2212"); ok && sign == "" {
		sign, s = "-", rest
	}
	whole, s := leadingDigits(s)
	if len(whole) > 0 && len(whole) <= 3 && whole[0] != '0' {
		for _, mark := range [...]string{thousands, " ", "\u00a0", "\u202f", "'", "’"} {
			for strings.HasPrefix(s, mark) {
				var group string
				if group, s = leadingDigits(s[len(mark):]); len(group) != 3 {
					return ""
				}
				whole += group
			}
		}
	}
	point := ""
	if rest, ok := strings.CutPrefix(s, decimal); ok {
		point, s = ".", rest
	} else if s != "" && s[0]|0x20 != 'e' {
		return ""
	}
	if text := sign + whole + point + s; formOf(text) != notNumber {
		return text
	}
	return ""
}
