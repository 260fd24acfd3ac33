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

// login matches an address with a login in it, which makes a secret of any entry of such a map.
var login = regexp.MustCompile(`://[^/\s]*@`)

// Redact replaces each secret with Redacted, but leaves a reference to one on the host. Properties that cannot be read give none.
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

// HasSecrets reports whether Redact hides anything outside custom, or has hidden it.
func HasSecrets(k kind.Name, properties string) bool {
	values, _ := parse(properties) // what cannot be read has none
	delete(values, custom)
	return redact(k, values)
}

func redact(k kind.Name, values map[string]any) (changed bool) {
	eachSecret(k, values, func(_ string, holder map[string]any, key string) {
		if holder[key] != "" && !isReference(holder[key]) {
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
			err = Faultf(name, "%s stands for a stored secret, and there is none: write the secret itself", Redacted)
		}
	})
	return format(values), err
}

// secretVisitor may replace holder[key].
type secretVisitor func(name string, holder map[string]any, key string)

func eachSecret(k kind.Name, values map[string]any, visit secretVisitor) {
	eachMember(k, values, func(name string, in *field, holder map[string]any, key string) {
		if in.child(key).secret || in.isPassThrough() && looksSecret(key, holder[key]) {
			visit(name, holder, key)
		}
	})
}

// memberVisitor is given each declared member of the section or map in.
type memberVisitor func(name string, in *field, holder map[string]any, key string)

func eachMember(k kind.Name, values map[string]any, visit memberVisitor) {
	if d, ok := declarations()[k]; ok {
		d.root.eachMember("", values, visit)
	}
}

func (f *field) eachMember(name string, value any, visit memberVisitor) {
	switch v := value.(type) {
	case []any:
		for i := 0; f.form == formList && i < len(v); i++ {
			f.elem.eachMember(join(name, strconv.Itoa(i)), v[i], visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if c := f.child(key); c != nil {
				visit(join(name, key), f, v, key)
				c.eachMember(join(name, key), v[key], visit)
			}
		}
	}
}

func (f *field) isPassThrough() bool {
	return f.form == formMap && strings.HasSuffix(f.name, "properties")
}

func looksSecret(key string, value any) bool {
	text, _ := value.(string)
	return secretKey.MatchString(key) || text == Redacted || login.MatchString(text)
}
