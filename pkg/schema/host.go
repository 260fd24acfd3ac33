package schema

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"strings"

	"penstock/pkg/kind"
)

// reference stands for a secret that the object's host has, in a file or a variable.
var reference = regexp.MustCompile(`^\$\{(file|env):(.*)\}$`)

// fileKey matches the pass-through settings that name a file on the host.
var fileKey = regexp.MustCompile(`(?i)file|location|path`)

// custom holds data for scripts, which no connection uses.
const custom = "custom"

func isReference(value any) bool {
	text, _ := value.(string)
	return reference.MatchString(text)
}

// rewriteReferences gives the spec after rewrite has seen each reference, or nil if there is none.
func rewriteReferences(k kind.Name, properties string, rewrite func(name string, holder map[string]any, key string) error) (kind.Spec, error) {
	values, err := parse(properties)
	found := false
	eachSecret(k, values, func(name string, holder map[string]any, key string) {
		if err == nil && isReference(holder[key]) && !strings.HasPrefix(name, custom+".") {
			found, err = true, rewrite(name, holder, key)
		}
	})
	if err != nil || !found {
		return nil, err
	}
	return Decode(k, format(values))
}

// Resolve gives the spec with each ${file:NAME} and ${env:NAME} replaced by what fetch gives, or nil if it has none.
func Resolve(k kind.Name, properties string, fetch func(source, name string) (string, error)) (kind.Spec, error) {
	return rewriteReferences(k, properties, func(name string, holder map[string]any, key string) (err error) {
		parts := reference.FindStringSubmatch(holder[key].(string))
		if holder[key], err = fetch(parts[1], parts[2]); err != nil {
			return &Error{name, err}
		}
		return nil
	})
}

// Checkable gives the spec without the client certificates that only the host can open, or nil if it has no reference.
func Checkable(k kind.Name, properties string) (kind.Spec, error) {
	return rewriteReferences(k, properties, func(name string, holder map[string]any, key string) error {
		if strings.HasSuffix(name, ".tls."+key) {
			maps.DeleteFunc(holder, func(key string, _ any) bool { return strings.HasPrefix(key, "key") || strings.HasPrefix(key, "cert") })
		}
		return nil
	})
}

// CheckBorrowing refuses a patch that changes a section, such as a sink, and has it use a secret that the patch does
// not hold, or anything of the host's. Its author could otherwise send those to a server of their own.
func CheckBorrowing(k kind.Name, before, patch, after string) error {
	old, oldErr := parse(before)
	given, patchErr := parse(patch)
	changed, err := parse(after)
	if err = cmp.Or(err, oldErr, patchErr); err != nil {
		return err
	}
	maps.DeleteFunc(changed, func(key string, value any) bool { return key == custom || reflect.DeepEqual(value, old[key]) })
	own := map[string]bool{}
	eachSecret(k, given, func(name string, holder map[string]any, key string) { own[name] = holder[key] != Redacted })
	const ofHost = "an admin who is limited to a subtree may not change settings that use the host's files, variables or identity"
	eachSecret(k, changed, func(name string, holder map[string]any, key string) {
		if isReference(holder[key]) {
			err = cmp.Or(err, Faultf(name, ofHost))
		} else if !own[name] && holder[key] != "" {
			err = cmp.Or(err, Faultf(name, "an admin who is limited to a subtree must give the secret again, to change the settings around it"))
		}
	})
	eachMember(k, changed, func(name string, in *field, holder map[string]any, key string) {
		declared := in.form == formSection && (strings.HasSuffix(key, "_file") || key == "kerberos")
		if holder[key] != "" && (declared || in.isPassThrough() && fileKey.MatchString(key)) {
			err = cmp.Or(err, Faultf(name, ofHost))
		}
	})
	return err
}
