package schema

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"penstock/pkg/kind"
)

// Redacted stands in for a secret.
const Redacted = "<redacted>"

// secretKey matches the keys that are taken for secrets in a map named
// "properties", whose keys no declaration lists.
var secretKey = regexp.MustCompile(`(?i)password|passwd|passphrase|secret|token$|credential|jaas|(api|private|access).?key|key\.pem|ssl_key|oauthbearer\.config`)

// Redact replaces each secret with Redacted. Properties that cannot be read give none.
func Redact(k kind.Name, properties string) string {
	values, err := parse(properties)
	if err != nil {
		return None
	}
	if !redact(k, values) {
		return properties
	}
	return format(values)
}

func redact(k kind.Name, values map[string]any) (changed bool) {
	eachSecret(k, values, func(_ string, holder map[string]any, key string) {
		if holder[key] != "" {
			holder[key], changed = Redacted, true
		}
	})
	return changed
}

// KeepSecrets replaces each Redacted in properties with the secret that stored has there.
func KeepSecrets(k kind.Name, properties, stored string) (string, error) {
	if !strings.Contains(properties, Redacted) {
		return properties, nil
	}
	values, err := parse(properties)
	if err != nil {
		return "", err
	}
	old, err := parse(stored)
	if err != nil {
		return "", err
	}
	secrets := map[string]any{}
	eachSecret(k, old, func(name string, holder map[string]any, key string) { secrets[name] = holder[key] })
	eachSecret(k, values, func(name string, holder map[string]any, key string) {
		if holder[key] != Redacted {
			return
		}
		if holder[key] = secrets[name]; holder[key] == nil && err == nil {
			err = errorAt(name, "%s stands for a stored secret, and there is none: write the secret itself", Redacted)
		}
	})
	return format(values), err
}

// secretVisitor may replace holder[key].
type secretVisitor func(name string, holder map[string]any, key string)

func eachSecret(k kind.Name, values map[string]any, visit secretVisitor) {
	if d, ok := declarations()[k]; ok {
		d.root.eachSecret("", values, visit)
	}
}

func (f *field) eachSecret(name string, value any, visit secretVisitor) {
	switch v := value.(type) {
	case []any:
		for i := 0; f.form == formList && i < len(v); i++ {
			f.elem.eachSecret(join(name, strconv.Itoa(i)), v[i], visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			switch c := f.child(key); {
			case c == nil:
			case c.secret, f.form == formMap && f.name == "properties" && secretKey.MatchString(key):
				visit(join(name, key), v, key)
			default:
				c.eachSecret(join(name, key), v[key], visit)
			}
		}
	}
}
