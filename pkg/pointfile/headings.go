package pointfile

import (
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// The headings of each column, as heading spells them. Of two in one header,
// the earlier here wins.
const (
	timeHeadings = "timestamp datetime timestring time sourcetimestamp sourcetime eventtime localtime tstamp ts epoch unixtime " +
		"zeitstempel zeit uhrzeit horodatage heure hora ora tijd tid aika czas godzina čas время 時刻 时间 " + dateHeadings
	dateHeadings = "date datum fecha dato дата 日付 日期"
	itemHeadings = "item itemname itempath tag tagname tagpath tagid"
	nameHeadings = itemHeadings + " path name point pointname variable varname signal sensor sensorid metric series channel field " +
		"messstelle messpunkt datenpunkt nom nombre nome naam"
	valueHeadings   = "value val tagvalue varvalue reading measurement wert messwert valeur valor valore waarde wartość значение 値 值"
	qualityHeadings = "opcquality quality qual qualitycode statuscode status qualität qualité calidad qualità kwaliteit"
	typeHeadings    = "type datatype valuetype"
)

// zoneInHeading finds "UTC" or "GMT-05:00" as a word.
var zoneInHeading = regexp.MustCompile(`(?i)(?:^|[^a-z])((?:UTC|GMT)(?: ?[-+\x{2212}] ?[\d:.]+)?)(?:$|[^a-z])`)

// heading reduces "Time Stamp (UTC)" and "timestamp_ms" to "timestamp".
func heading(cell string) string {
	if bracket := strings.IndexAny(cell, "(["); bracket > 0 {
		cell = cell[:bracket]
	}
	words := headingWords(cell)
	if zone := slices.IndexFunc(words, func(w string) bool { return w == "utc" || w == "gmt" }); zone > 0 && zoneEnds(cell) {
		words = words[:zone]
	}
	if n := len(words); n > 1 && slices.Contains([]string{"local", "s", "ms", "us", "ns"}, words[n-1]) {
		words = words[:n-1]
	}
	return strings.Join(words, "")
}

func zoneEnds(cell string) bool {
	at := zoneInHeading.FindStringIndex(cell)
	return at != nil && at[1] == len(cell)
}

// headingZone is the zone of the times below a heading, and may be nil. One with an offset yields to
// the given zone, since many programs show a zone's winter offset all year.
func headingZone(cell string, given *time.Location) *time.Location {
	found := zoneInHeading.FindStringSubmatch(cell)
	if found == nil || given != nil && len(found[1]) > len("UTC") {
		return given
	}
	named, _ := ParseZone(strings.NewReplacer(" ", "", "\u2212", "-").Replace(found[1])) // with none, the first time asks for a zone
	return named
}

func headingWords(cell string) []string {
	return strings.FieldsFunc(strings.ToLower(cell), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// column is the index of the cell with one of the headings, or -1.
func column(header []string, headings string) int {
	reduced := make([]string, len(header))
	for i, cell := range header {
		reduced[i] = heading(cell)
	}
	for name := range strings.FieldsSeq(headings) {
		if i := slices.Index(reduced, name); i >= 0 {
			return i
		}
	}
	return -1
}
