package schema_test

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

var update = flag.Bool("update", false, "rewrite docs/properties.md")

const (
	referenceFile = "../../docs/properties.md"
	regenerate    = "go test ./pkg/schema -run Reference -update"

	introduction = `<!-- Generated from pkg/kind by: ` + regenerate + ` -->

# Properties

Each kind of object, with its properties. ~ctl explain KIND~ prints the same, and [The model](model.md) says how to set them.

A dot marks a property inside a section: ~limits.latency~ is written ~limits: {latency: 1s}~ in a model file. A *required* property is needed only where its section is set and names no ~connection~. A *secret* reads back as ~<redacted>~.

| Type | Written as |
|---|---|
| duration | A number with a unit: ~500ms~, ~5s~, ~1h30m~, ~90d~ |
| size | Bytes, or a number with a unit: ~4096~, ~16MiB~, ~1.5GB~. ~MiB~ counts in 1,024s, and ~MB~ in 1,000s |
| value type | ~bool~, ~int8~ to ~int64~, ~uint8~ to ~uint64~, ~float32~, ~float64~, ~string~, ~bytes~ or ~datetime~, with ~[]~ after it for an array |
| map | Names of your choice, each with a value |
`
)

func TestReferenceIsCurrent(t *testing.T) {
	want := reference()
	if *update {
		if err := os.WriteFile(referenceFile, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referenceFile); err != nil || strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Errorf("docs/properties.md is stale: run %s", regenerate)
	}
}

func reference() string {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(introduction, "~", "`"))
	common := schema.Explain(kind.FolderKind)
	page.WriteString("\n## Every kind\n")
	writeTable(&page, common)
	first := map[reflect.Type]kind.Name{}
	for _, d := range kind.All() {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n", d.Name, d.Doc)
		own := slices.DeleteFunc(schema.Explain(d.Name), func(p schema.Property) bool {
			return slices.ContainsFunc(common, func(c schema.Property) bool { return c.Name == p.Name })
		})
		switch twin, seen := first[reflect.TypeOf(d.Spec)]; {
		case len(own) == 0:
			page.WriteString("\nIt has only the properties of [every kind](#every-kind).\n")
		case seen:
			fmt.Fprintf(&page, "\nIt has the properties of [%s](#%s).\n", twin, strings.ToLower(string(twin)))
		default:
			first[reflect.TypeOf(d.Spec)] = d.Name
			writeTable(&page, own)
		}
	}
	return page.String()
}

func writeTable(page *strings.Builder, properties []schema.Property) {
	page.WriteString("\n| Property | Type | Default | Meaning |\n|---|---|---|---|\n")
	for _, p := range properties {
		typ, def := p.Type, ""
		if limits := p.Limits(); limits != "" {
			typ += ", " + limits
		}
		if p.Secret {
			typ += ", secret"
		}
		if p.Required {
			def = "*required*"
		} else if p.Default != "" {
			def = "`" + p.Default + "`"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", p.Name, typ, def, strings.ReplaceAll(p.Doc, "|", `\|`))
	}
}
