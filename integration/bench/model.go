package main

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
)

//go:embed scripts
var scripts embed.FS

const (
	corePath      = "/System/Core/Plant1"
	connectorPath = corePath + "/Line3"
	bufferPath    = corePath + "/Script"
	copiesPath    = corePath + "/ReadCopies"
)

// prelude goes before each script. Lua's own clocks count whole milliseconds,
// but a log line is stamped in nanoseconds.
const prelude = `local ORIGIN, MARK_FROM = %d, %d
local function mark(count, values, times)
  if count >= MARK_FROM then print(("%%d %%.17g %%.17g"):format(count, values, times)) end
end
`

type object = map[string]any

// model gives the model file, as JSON. It leaves every setting at its default.
func (s plant) model(markFrom int, to destination) (string, error) {
	var failure error
	buffer := func(path, name string) object {
		o, err := s.buffer(path, name, markFrom)
		failure = errors.Join(failure, err)
		return o
	}
	sets := []object{{"name": "script", "stores": []string{bufferPath}}}
	core := object{"path": corePath, "kind": "LocalCore"}
	var first object
	if s.script != "" {
		first = buffer(bufferPath, s.script)
	} else {
		first = object{"path": bufferPath, "kind": "Publisher", "batched": s.format.Batched, "encoding": s.format.Encoding, "exactly_once": s.exactlyOnce}
	}
	objects := []object{core, first, {"path": connectorPath, "kind": "Connector", "archive": "script"}}
	if to != nil {
		first["sink"] = to.sink()
	}
	if s.copies {
		sets = append(sets, object{"name": "copies", "stores": []string{copiesPath}})
		objects = append(objects, buffer(copiesPath, "read"), object{"path": corePath + "/Copies", "kind": "Folder", "archive": "copies"})
	}
	core["data_store_sets"] = sets
	file, err := json.Marshal(object{"objects": objects})
	return string(file), errors.Join(failure, err)
}

// buffer runs one of the scripts.
func (s plant) buffer(path, name string, markFrom int) (object, error) {
	script, err := scripts.ReadFile("scripts/" + name + ".lua")
	if f := s.format; f != nil {
		script = append(fmt.Appendf(nil, "local FORMAT = {batched = %t, encoding = %q}\n", f.Batched, f.Encoding), script...)
	}
	return object{"path": path, "kind": "Buffer", "script": fmt.Sprintf(prelude, int64(origin), markFrom) + string(script)}, err
}
