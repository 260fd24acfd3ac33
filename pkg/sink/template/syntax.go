package template

import (
	"crypto/sha256"
	"fmt"
	"math"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"penstock/pkg/model"
)

// Syntax is what a template's result must be.
type Syntax int

// The syntaxes.
const (
	Key        Syntax = iota // any text; paths are written as in the model
	KafkaTopic               // levels joined by dots; other bytes as _xHH
	MQTTTopic                // levels joined by slashes; other bytes as %HH
)

const maxKafkaTopic = 249

// MQTTTextRule says in words what ValidMQTTText demands.
const MQTTTextRule = "UTF-8 text of at most 65,535 bytes with no control characters"

// ValidMQTTText reports whether every broker takes s as a string.
func ValidMQTTText(s string) bool {
	return len(s) <= math.MaxUint16 && utf8.ValidString(s) && !strings.ContainsFunc(s, unfitForMQTT)
}

func unfitForMQTT(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Noncharacter_Code_Point, r)
}

func unfitForKafka(r rune) bool {
	fit := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
	return !fit
}

// Check says why a broker would refuse a topic.
func (s Syntax) Check(topic string) error {
	if fault := s.fault(topic); fault != "" {
		return invalid(topic, fault)
	}
	return nil
}

func invalid(topic, fault string) error { return fmt.Errorf("invalid topic %.60q: %s", topic, fault) }

func (s Syntax) fault(name string) string {
	switch {
	case s == KafkaTopic && (len(name) > maxKafkaTopic || name == "." || name == ".." || strings.ContainsFunc(name, unfitForKafka)):
		return "a name has up to 249 letters, digits, dots, underscores and hyphens"
	case s == MQTTTopic && strings.ContainsAny(name, "+#"):
		return "+ and # are wildcards"
	case s == MQTTTopic && !ValidMQTTText(name):
		return "a name must be " + MQTTTextRule
	}
	return ""
}

func (s Syntax) appendNames(text []byte, names []string, sh shape) []byte {
	if s != Key && len(names) == 0 {
		return append(text, '_') // an empty topic would mean none
	}
	for i, name := range names {
		switch {
		case s == KafkaTopic && i > 0:
			text = append(text, '.')
		case i > 0, s == Key && sh == absolutePath:
			text = append(text, '/')
		}
		switch {
		case s != Key:
			text = s.appendEscaped(text, name)
		case sh == oneName:
			text = append(text, name...)
		default:
			text = append(text, model.Escape(name)...)
		}
	}
	return text
}

var kafkaEscape = regexp.MustCompile(`^_x[0-9A-F]{2}`)

// appendEscaped can be undone, so different names stay different. It also keeps
// a name from starting as the brokers' own topics do, with __ or $.
func (s Syntax) appendEscaped(text []byte, name string) []byte {
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		form, escape := "%%%02X", strings.ContainsRune("/+#%", r) || i == 0 && r == '$' || unfitForMQTT(r) || r == utf8.RuneError
		if s == KafkaTopic {
			form, escape = "_x%02X", r == '.' || unfitForKafka(r) ||
				r == '_' && (i == 0 || kafkaEscape.MatchString(name[i:]))
		}
		for _, b := range []byte(name[i : i+size]) {
			if escape {
				text = fmt.Appendf(text, form, b)
			} else {
				text = append(text, b)
			}
		}
		i += size
	}
	return text
}

// fit ends a Kafka topic that is too long with a hash of the whole.
func (s Syntax) fit(text []byte) string {
	if s != KafkaTopic || len(text) <= maxKafkaTopic {
		return string(text)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%s-%x", text[:maxKafkaTopic-17], sum[:8])
}
