package schema_test

import (
	"strings"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

// KeepSecrets finds a secret by its place. In a list, removing an element would hand its secret to the next.
func TestNoKindHasASecretInAList(t *testing.T) {
	var inspect func(name string, in *schema.Input, listed bool)
	inspect = func(name string, in *schema.Input, listed bool) {
		if passThrough := in.Type == "map" && strings.HasSuffix(in.Name, "properties"); listed && (in.Secret || passThrough) {
			t.Errorf("%s may hold a secret: refer to a Connection instead", name)
		}
		for _, member := range in.Members {
			inspect(name+"."+member.Name, member, listed)
		}
		if in.Element != nil {
			inspect(name, in.Element, listed || in.Type == "list")
		}
	}
	for _, d := range kind.All() {
		inspect(string(d.Name), &schema.Input{Members: schema.Inputs(d.Name)}, false)
	}
}
