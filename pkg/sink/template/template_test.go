package template_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/model"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/template"
)

func TestExpand(t *testing.T) {
	const item, source = "/Site/Line 3/Pump#1/m^/s", "/Site/Line 3"
	for text, want := range map[string][3]string{ // as a key, a Kafka topic and an MQTT topic
		"":                {"", "", ""},
		"plant":           {"plant", "plant", "plant"},
		"{path}":          {item, "Site.Line_x203.Pump_x231.m_x2Fs", "Site/Line 3/Pump%231/m%2Fs"},
		"{name}":          {"m/s", "m_x2Fs", "m%2Fs"},
		"{parent}":        {"/Site/Line 3/Pump#1", "Site.Line_x203.Pump_x231", "Site/Line 3/Pump%231"},
		"{parent_name}":   {"Pump#1", "Pump_x231", "Pump%231"},
		"{relative}":      {"Pump#1/m^/s", "Pump_x231.m_x2Fs", "Pump%231/m%2Fs"},
		"{source}":        {source, "Site.Line_x203", "Site/Line 3"},
		"a-{source_name}": {"a-Line 3", "a-Line_x203", "a-Line 3"},
		"{1}-{-4}-{9}":    {"Site-Site-", "Site-Site-_", "Site-Site-_"},
	} {
		for syntax, want := range want {
			parsed, err := template.Parse(text, template.Syntax(syntax))
			if got := parsed.Expand(item, source); err != nil || got != want {
				t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
			}
		}
	}
	if parsed, _ := template.Parse("{{name}}", template.Key); !parsed.Fixed() || parsed.Expand(item, source) != "{name}" {
		t.Error("doubled braces are not literal")
	}
}

func TestParseRefuses(t *testing.T) {
	for text, cause := range map[string]string{
		"{tag}": "unknown placeholder {tag}", "{0}": "unknown placeholder", "{}": "unknown placeholder",
		"{name": "unmatched", "name}": "unmatched", "a/{name}": "invalid topic", "..": "invalid topic",
	} {
		_, err := template.Parse(text, template.KafkaTopic)
		sinktest.Mentions(t, err, cause)
	}
}

// Paths are drawn from few pieces, so that they often differ only in what is escaped.
func TestItemsKeepValidTopicsOfTheirOwn(t *testing.T) {
	pieces := []string{"a", "_", "_x", "_x2E", "2E", ".", "/", "%", "%2F", "+", "#", "$", "^", " ", "é", "\uffff", strings.Repeat("n", 250)}
	name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 3), func(p []string) string { return model.Escape(strings.Join(p, "")) })
	for syntax, separator := range map[template.Syntax]string{template.KafkaTopic: ".", template.MQTTTopic: "/"} {
		parsed, err := template.Parse("{path}", syntax)
		if err != nil {
			t.Fatal(err)
		}
		owners := map[string]string{}
		rapid.Check(t, func(t *rapid.T) {
			for _, names := range rapid.SliceOfN(rapid.SliceOfN(name, 1, 2), 100, 100).Draw(t, "paths") {
				path := "/" + strings.Join(names, "/")
				topic := parsed.Expand(path, "/")
				reserved := strings.HasPrefix(topic, "$") || syntax == template.KafkaTopic && strings.HasPrefix(topic, "__")
				if err := syntax.Check(topic); err != nil || reserved || strings.Count(topic, separator) >= len(names) {
					t.Fatalf("%q gave %q: %v", path, topic, err)
				}
				if owner, taken := owners[topic]; taken && owner != path {
					t.Fatalf("%q and %q share %q", owner, path, topic)
				}
				owners[topic] = path
			}
		})
	}
}
