package script_test

import (
	"context"
	"errors"
	"testing"

	"penstock/pkg/model"
	"penstock/pkg/script"
)

func TestObjects(t *testing.T) {
	const flow = `pump:child("flow")`
	gives(t, map[string]string{
		"pump:path(), pump.ObjectName, pump:type(), pump": line + "/pump pump Folder " + line + "/pump",
		"pump:parent():type(), pump:numid() & 0xffff":     "Connector 0",
		"#pump:children(), pump:children()[2].ObjectName": "2 in/out",
		"pump:child('in/out'):path()":                     line + "/pump/in^/out",
		"pump:child('none'), pump:child('')":              "nil nil",
		"pump:enabled(), pump:good()":                     "true true",
		"pump == pump:children()[1]:parent()":             "true",
		"pump == pump:parent()":                           "false",

		"syslib.getobject('off/item'):enabled(), syslib.getobject('off/item'):good()": "false false",
		"syslib.getobject('/System'):parent()":                                        "nil",
		"syslib.getobject('none'), syslib.getobject('a//b'), syslib.getobject(5)":     "nil nil nil",
		"syslib.getobject(syslib.getpropertyid(" + flow + ")).ObjectName":             "flow",
		"syslib.getobject(syslib.getpropertyid(" + flow + ") & ~0xffff).ObjectName":   "flow",
		"syslib.getpropertyid('Line/pump/flow', 'ItemValue') - " + flow + ":numid()":  "1",
		"syslib.getpropertyid('Line/pump/flow.ItemValue') - " + flow + ":numid()":     "1",
		"syslib.getpropertyid(pump), syslib.getpropertyid('none')":                    "nil nil",
		"syslib.getpropertyname(syslib.getpropertyid('count'))":                       "ItemValue",
		"syslib.getpropertyname(pump:numid())":                                        "nil",
	})
	refuses(t, map[string]string{
		"pump.path()":          "with a colon",
		"syslib.getobject({})": "a path, an object or an id",
	})
}

func TestPaths(t *testing.T) {
	gives(t, map[string]string{
		"syslib.getselfpath(), syslib.getself():path()":               buffer + " " + buffer,
		"syslib.getcorepath(), syslib.getcorepath(pump)":              plant + " " + plant,
		"syslib.getcorepath('/System/Core/Test')":                     "/System/Core",
		"syslib.getconnectorpath(), syslib.getconnectorpath(pump)":    "nil " + line,
		"syslib.getparentpath(pump), syslib.getparentpath('/System')": line + " nil",
		"syslib.splitpath('/System/Core/a^/b')":                       "/System/Core a/b",
	})
}

func TestProperties(t *testing.T) {
	gives(t, map[string]string{
		"pump.description, pump.ObjectDescription, pump.DisplayAlias == '', pump.nothing": "Feed pump Feed pump true nil",
		"pump:child('flow').units, pump:child('flow').OpcEngUnit":                         "l/s l/s",
		"syslib.getself().limits.max_items, syslib.getself().Limits.CallItems":            "500 65536",
		"syslib.getself().sink.mqtt.password":                                             "<redacted>",
		"(syslib.getvalue('Stores/Buffer.sink.mqtt.password'))":                           "<redacted>",
		"syslib.getvalue('Stores/Buffer.Limits.MaxItems')":                                "500 0 1772352000000",
		"(syslib.getvalue('Line/pump.ObjectName'))":                                       "pump",
		"(syslib.getvalue('Line/pump.CustomOptions.CustomString'))":                       "note",
		"(syslib.getvalue('Line/pump.custom.properties.a.b'))":                            "dotted",
		"pump.custom.properties.area, pump.custom.tables.limits[1].serial":                "north 9007199254740993",
	})
}

func TestObjectWinsOverProperty(t *testing.T) {
	start(t, `syslib.setvalue("x.units", 1, 0, 0); syslib.setvalue("x", 2, 0, 0); print((syslib.getvalue("x.units")))`).
		succeeds(numbers(0),
			"wrote "+plant+"/x.units: 1.0 (float64, quality 0x0, 1970-01-01T00:00:00Z)",
			"wrote "+plant+"/x: 2.0 (float64, quality 0x0, 1970-01-01T00:00:00Z)", "1")
}

func TestOnlyChangesToCustomDataAreWritten(t *testing.T) {
	for statement, patch := range map[string]string{
		`syslib.setvalue("Line/pump.custom.properties.area", "south")`: `{"properties":{"area":"south"}}`,
		`syslib.setvalue("Line/pump.custom.properties.area", nil)`:     `{"properties":{"area":null}}`,
		`syslib.setvalue("Line/pump.CustomOptions.CustomString", 12)`:  `{"string":"12"}`,
		`pump.custom.string = ""; pump:commit()`:                       `{"string":null}`,
		`pump.custom.tables.limits[1].high = 10; pump:commit()`:        `{"tables":{"limits":[{"high":10,"serial":9007199254740993}]}}`,
		`pump.custom = {string = "note"}; pump:commit()`:               `{"properties":{"a.b":null,"area":null},"tables":{"limits":null}}`,
		`pump.custom.properties.x = "y"; pump:commit(); pump:commit()`: `{"properties":{"x":"y"}}`,
	} {
		start(t, prelude+statement).succeeds(numbers(0), "changed "+line+`/pump: {"custom":`+patch+"}")
	}
	start(t, prelude+`pump.custom.string = "note"; pump:commit()`).succeeds(numbers(0))
	refuses(t, map[string]string{
		`pump.description = "x"`:                          "only an object's custom data",
		`syslib.setvalue("Stores/Buffer.script", "x")`:    "only an object's custom data",
		`pump.custom = 1`:                                 "custom must be a table",
		`pump.custom.other = 1; pump:commit()`:            `no part "other"`,
		`pump.custom.properties.a = {}; pump:commit()`:    "must be UTF-8 text",
		`pump.custom.tables.a = {1}; pump:commit()`:       "a list of rows",
		`syslib.setvalue("Line/pump.custom.string.a", 1)`: "cannot be written",
	})
}

func TestKeptObjectFollowsTheModel(t *testing.T) {
	r := start(t, prelude+`return function() print(pump.description, pump.custom.string) end`)
	r.succeeds(numbers(0), "Feed pump\tnote")
	if err := r.SetProperties(t.Context(), line+"/pump", `{"description": "Spare", "custom": {"string": "new"}}`); err != nil {
		t.Fatal(err)
	}
	if err := r.Flush(); err != nil {
		t.Fatal(err)
	}
	r.succeeds(numbers(0), "Spare\tnew")
}

// cutOff is a host that cannot reach other components.
type cutOff struct{ script.Host }

var errCutOff = errors.New("the link is down")

func (cutOff) Object(context.Context, string) (*model.Object, error) { return nil, errCutOff }
func (cutOff) SetAside(context.Context, int, string) error           { return errCutOff }

// A failed lookup must not pass for a missing object.
func TestHostErrorsAreRaised(t *testing.T) {
	for _, source := range []string{`syslib.getobject("Line")`, `(...):setaside(4294967297)`} {
		start(t, source, func(c *script.Config) { c.Host = cutOff{c.Host} }).fails(numbers(1), "the link is down")
	}
}
