package script_test

import (
	"strings"
	"testing"
	"time"

	"penstock/pkg/buffer/scripttest"
	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

const (
	first  = uint64(scripttest.FirstID)
	prpID  = 1<<40 + 1
	plant  = "/System/Core/Plant"
	line   = plant + "/Line"
	flow   = line + "/pump/flow"
	buffer = plant + "/Stores/Buffer"
)

var now = time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)

func site() (edits []*penstockv1.Edit) {
	for _, o := range [][3]string{
		{plant, "LocalCore", `{"data_store_sets": [{"name": "lua", "stores": ["` + buffer + `"]}],
			"script_libraries": {"near": "return 'plant'", "far": "LOADS = (LOADS or 0) + 1; return {loads = LOADS}"}}`},
		{buffer, "Buffer", `{"script_libraries": {"near": "return 'buffer'"}, "limits": {"max_items": 500},
			"sink": {"mqtt": {"broker": "tcp://127.0.0.1:1883", "topic": "t", "username": "u", "password": "hunter2"}}}`},
		{line, "Connector", `{"archive": "lua"}`},
		{line + "/pump", "Folder", `{"description": "Feed pump", "custom": {"string": "note",
			"properties": {"area": "north", "a.b": "dotted"}, "tables": {"limits": [{"high": 9, "serial": 9007199254740993}]}}}`},
		{line + "/pump/flow", "Item", `{"units": "l/s"}`},
		{line + "/pump/in^/out", "Item", `{}`},
		{plant + "/count", "Item", `{"type": "int16"}`},
		{plant + "/due", "Item", `{"type": "datetime"}`},
		{plant + "/gains", "Item", `{"type": "float32[]"}`},
		{plant + "/off", "Folder", `{"enabled": false}`},
		{plant + "/off/item", "Item", `{}`},
	} {
		edits = append(edits, &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_CREATE, Path: o[0], Kind: o[1], Properties: o[2]})
	}
	return edits
}

// rig is one instance of a script on a recording host.
type rig struct {
	*scripttest.Host
	t        *testing.T
	instance *script.Instance
	out      strings.Builder
	output   string // of the last call
}

func start(t *testing.T, source string, adjust ...func(*script.Config)) *rig {
	t.Helper()
	r := &rig{t: t}
	var err error
	if r.Host, err = scripttest.NewHost(scripttest.Options{Model: site(), Now: now}, &r.out); err != nil {
		t.Fatal(err)
	}
	program, err := script.Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	config := r.Config()
	for _, f := range adjust {
		f(&config)
	}
	r.instance = program.Start(config)
	t.Cleanup(r.instance.Close)
	return r
}

// call hands over the state that the host has, as a buffer does.
func (r *rig) call(c *script.Call) error {
	r.Acked, c.State = 0, r.State
	r.out.Reset()
	err := r.instance.Call(r.t.Context(), c)
	if flushErr := r.Flush(); flushErr != nil {
		r.t.Fatal(flushErr)
	}
	r.output = r.out.String()
	return err
}

func (r *rig) shows(lines ...string) {
	r.t.Helper()
	if err := scripttest.Compare(strings.Join(lines, "\n"), r.output); err != nil {
		r.t.Fatalf("%v\n%s", err, r.output)
	}
}

func (r *rig) succeeds(c *script.Call, lines ...string) {
	r.t.Helper()
	if err := r.call(c); err != nil {
		r.t.Fatalf("%v\n%s", err, r.output)
	}
	r.shows(lines...)
}

func (r *rig) fails(c *script.Call, message string, lines ...string) {
	r.t.Helper()
	if err := r.call(c); err == nil || !strings.Contains(err.Error(), message) {
		r.t.Fatalf("got the error %v, want one with %q", err, message)
	}
	r.shows(lines...)
}

func callOf(points ...vqt.Point) *script.Call {
	c := &script.Call{Source: model.MasterID, Epoch: 7, Points: &vqt.Batch{}, IDs: []script.Run{{FirstID: first, Count: len(points)}}}
	c.SourcePath = line
	c.Items = map[uint64]*nodev1.Item{prpID: {Path: flow, Properties: `{"units": "l/s", "custom": {"properties": {"password": "hunter2"}}}`}}
	for _, p := range points {
		p.Item = prpID
		c.Points.Append(p)
	}
	return c
}

func values(list ...vqt.Value) *script.Call {
	points := make([]vqt.Point, len(list))
	for i, v := range list {
		points[i] = vqt.Point{Value: v, Time: now.UnixNano()}
	}
	return callOf(points...)
}

// numbers is a call with the values 1 to n.
func numbers(n int) *script.Call {
	list := make([]vqt.Value, n)
	for i := range list {
		list[i] = vqt.FloatValue(float64(i + 1))
	}
	return values(list...)
}

const prelude = `local iter, sink = ...; local pump = syslib.getobject("Line/pump"); `

// gives checks what each expression prints, with spaces between its results.
func gives(t *testing.T, cases map[string]string) {
	for expression, want := range cases {
		t.Run(expression, func(t *testing.T) {
			r := start(t, prelude+"print("+expression+")")
			if err := r.call(numbers(3)); err != nil {
				t.Fatal(err)
			}
			r.output = strings.ReplaceAll(r.output, "\t", " ")
			r.shows(want + "\n")
		})
	}
}

// refuses checks that each statement fails, names its line and does nothing.
func refuses(t *testing.T, cases map[string]string) {
	for statement, message := range cases {
		t.Run(statement, func(t *testing.T) {
			r := start(t, prelude+"\n"+statement)
			r.fails(numbers(3), message)
			r.fails(numbers(3), "script:2:")
		})
	}
}
