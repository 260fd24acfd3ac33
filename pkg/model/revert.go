package model

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// revert takes back, in the properties that an object has now, those that a change turned from before to after.
// It names the ones that have changed again since.
func revert(before, after, now string) (reverted string, clashes []string) {
	if now == after {
		return before, nil
	}
	parse := func(properties string) (section map[string]any) {
		decoder := json.NewDecoder(strings.NewReader(properties))
		decoder.UseNumber()
		_ = decoder.Decode(&section) // the model holds only valid ones
		return section
	}
	section, clashes := revertSection("", parse(before), parse(after), parse(now))
	text, _ := json.Marshal(section) // what came from JSON goes back into it
	return string(text), clashes
}

func revertSection(prefix string, before, after, now map[string]any) (reverted map[string]any, clashes []string) {
	reverted, keys := map[string]any{}, map[string]any{}
	maps.Copy(reverted, now)
	maps.Copy(keys, before)
	maps.Copy(keys, after)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		was, _ := before[key].(map[string]any)
		became, _ := after[key].(map[string]any)
		is, _ := now[key].(map[string]any)
		switch {
		case reflect.DeepEqual(before[key], after[key]):
		case reflect.DeepEqual(now[key], after[key]):
			if reverted[key] = before[key]; before[key] == nil {
				delete(reverted, key)
			}
		case is != nil && (was != nil || before[key] == nil) && (became != nil || after[key] == nil):
			section, inner := revertSection(prefix+key+".", was, became, is)
			reverted[key], clashes = section, append(clashes, inner...)
		default:
			clashes = append(clashes, prefix+key)
		}
	}
	return reverted, clashes
}
