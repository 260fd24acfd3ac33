package transform

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Limits of a path at which a value is placed, since the document grows to hold it.
const (
	maxIndex = 1023
	maxDepth = 32
)

// pathStep matches .name, [3] or ["any name"].
var pathStep = regexp.MustCompile(`^(?:\.([^.\[\]]+)|\[(\d{1,9})\]|\["([^"]*)"\])`)

// path is a place in a JSON document. Its steps are names and indexes.
type path []any

func parsePath(written string) (p path, err error) {
	rest := written
	if rest == "$" || strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = rest[1:]
	} else if !strings.HasPrefix(rest, "[") {
		rest = "." + rest
	}
	for rest != "" {
		found := pathStep.FindStringSubmatch(rest)
		if found == nil || len(p) == maxDepth {
			return nil, fmt.Errorf(`%.64q is not a path of up to %d steps, such as sensor.readings[0]["max.value"]`, written, maxDepth)
		}
		if index, err := strconv.Atoi(found[2]); err == nil {
			p = append(p, index)
		} else {
			p = append(p, found[1]+found[3])
		}
		rest = rest[len(found[0]):]
	}
	return p, nil
}

// picker finds the values at many paths in one pass over each level of a document.
type picker struct {
	ends  []int       // the numbers of the paths that end here
	steps map[any]int // of those that go on, to their places in next
	next  []picker
}

func (k *picker) add(p path, number int) {
	for _, step := range p {
		if k.steps == nil {
			k.steps = map[any]int{}
		}
		if _, ok := k.steps[step]; !ok {
			k.steps[step], k.next = len(k.next), append(k.next, picker{})
		}
		k = &k.next[k.steps[step]]
	}
	k.ends = append(k.ends, number)
}

// pick fills in found, by number, from valid JSON. Of members with one name, the last counts.
func (k *picker) pick(value gjson.Result, found []gjson.Result) {
	for _, number := range k.ends {
		found[number] = value
	}
	if k.next == nil || value.Type != gjson.JSON {
		return
	}
	members := make([]gjson.Result, len(k.next))
	for key, member := range value.ForEach {
		at, wanted := k.steps[key.Str]
		if key.Type == gjson.Number {
			at, wanted = k.steps[int(key.Num)]
		}
		if wanted {
			members[at] = member
		}
	}
	for at := range k.next {
		k.next[at].pick(members[at], found)
	}
}

// put gives the document with the value in place. It is not ok if something else is in the way.
func (p path) put(document, value any) (_ any, ok bool) {
	if len(p) == 0 {
		return value, document == nil
	}
	if name, named := p[0].(string); named {
		object, is := document.(map[string]any)
		if !is {
			object = map[string]any{}
		}
		object[name], ok = p[1:].put(object[name], value)
		return object, ok && (is || document == nil)
	}
	index := p[0].(int)
	array, is := document.([]any)
	if index > maxIndex {
		return nil, false
	}
	array = append(array, make([]any, max(index+1-len(array), 0))...)
	array[index], ok = p[1:].put(array[index], value)
	return array, ok && (is || document == nil)
}
