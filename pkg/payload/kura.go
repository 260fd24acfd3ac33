package payload

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// QualitySuffix names the metric that carries another's quality, for which Kura has no field.
const QualitySuffix = "_quality"

// Bounds on what a payload takes besides its metrics and body, in either syntax.
const (
	kuraFrameSize         = 64
	kuraPositionFieldSize = 48
)

// role is what an item supplies. Those of the position are its protobuf field numbers.
type role uint8

const (
	roleMetric role = iota
	roleLatitude
	roleLongitude
	roleAltitude
	rolePrecision
	roleHeading
	roleSpeed
	roleTimestamp // the payload's own
	roleSatellites
	roleStatus
	roleBody
)

// String is the name of the property, and of the field in JSON.
func (r role) String() string {
	return [...]string{"metric", "latitude", "longitude", "altitude", "precision", "heading", "speed", "timestamp", "satellites", "status", "body"}[r]
}

// kuraPayload is a message in the making.
type kuraPayload struct {
	time    int64
	metrics []byte
	// fields has the position and the body by role, null where there is none.
	fields [roleBody + 1]vqt.Value
}

// kuraSyntax is protobuf or JSON.
type kuraSyntax interface {
	// name gives the constant bytes of a metric.
	name(name string) []byte
	appendMetric(dst, name []byte, v vqt.Value) ([]byte, error)
	appendPayload(dst []byte, p *kuraPayload) []byte
	bodySize(n int) int
}

// metric is what an item keeps for the Kura formats. Its constants are its name.
type metric struct {
	role role
	// The payloads that last had the item's name and that of its quality, shared with their namesakes.
	used, qualityUsed *uint64
}

// kura packs neighbouring points of one millisecond into a payload.
type kura struct {
	kind.KuraFormat
	syntax  kuraSyntax
	batched bool
	roles   map[string]role    // by path
	used    map[string]*uint64 // by name

	open   kuraPayload
	number uint64 // of the open payload
	size   int    // at least that of the open payload, less the frame
	// The position's points, and the metrics that they become if it stays incomplete.
	positionPoints  []int
	positionMetrics []byte
	scratch         []byte
}

func (e *Encoder) useKura(to Target) error {
	format := OrDefaults(e.settings.Kura)
	roles, err := kuraRoles(format)
	if err != nil {
		return err
	}
	k := &kura{KuraFormat: format, batched: e.settings.Batched, roles: roles, used: map[string]*uint64{}, number: 1}
	switch {
	case e.settings.Format == kind.FormatKuraRaw:
		e.packer = kuraRaw{roles, format.Body == ""}
		return nil
	case !format.PublishMetrics && format.Body == "" && (!format.PublishPosition || format.Position == nil):
		return schema.Faultf("kura.publish_metrics", "is false, and there is no position or body to publish either")
	case e.settings.Format == kind.FormatKuraJSON:
		k.syntax = kuraJSON{}
	default:
		k.syntax = newKuraProtobuf(format.Gzip && to.MQTT)
	}
	e.packer, e.batched, e.unit = k, k.batched, 1e6
	return nil
}

func kuraRoles(format kind.KuraFormat) (map[string]role, error) {
	var p kind.KuraPosition
	if format.Position != nil {
		p = *format.Position
	}
	roles := map[string]role{}
	for i, path := range []string{
		roleLatitude: p.Latitude, roleLongitude: p.Longitude, roleAltitude: p.Altitude, rolePrecision: p.Precision,
		roleHeading: p.Heading, roleSpeed: p.Speed, roleSatellites: p.Satellites, roleStatus: p.Status, roleBody: format.Body,
	} {
		if path == "" {
			continue
		}
		r, property := role(i), "kura.body"
		if r != roleBody {
			property = "kura.position." + r.String()
		}
		path, err := model.Clean(path)
		if err != nil {
			return nil, schema.Faultf(property, "%w", err)
		}
		if other, taken := roles[path]; taken {
			return nil, schema.Faultf(property, "%s supplies the %s already", path, other)
		}
		roles[path] = r
	}
	return roles, nil
}

// KuraPaths gives the items that supply the position and the body, in settings that have passed Check.
func KuraPaths(format kind.KuraFormat) []string {
	roles, _ := kuraRoles(format)
	return slices.Sorted(maps.Keys(roles))
}

func (k *kura) prepare(item *Item) {
	item.preparedBy, item.constants = k, k.syntax.name(item.id())
	item.metric = &metric{role: k.roles[item.Path], used: k.usage(item.id()), qualityUsed: k.usage(item.id() + QualitySuffix)}
}

func (k *kura) usage(name string) *uint64 {
	if k.used[name] == nil {
		k.used[name] = new(uint64)
	}
	return k.used[name]
}

// place gives the role that a point can play, with its value for that. One that
// cannot stand in the position or body as it is becomes a metric, and so loses nothing.
func place(r role, p *point) (role, vqt.Value) {
	if r == roleMetric || p.quality != vqt.Good {
		return roleMetric, p.value
	}
	typ := vqt.Float64
	switch r {
	case roleBody:
		typ = vqt.Bytes
	case roleSatellites, roleStatus:
		typ = vqt.Int32
	}
	if v, err := p.value.Convert(typ); err == nil && v.Type != vqt.Null && (typ != vqt.Float64 || isFinite(v)) {
		return r, v
	}
	return roleMetric, p.value
}

func (k *kura) add(out *Output, p *point) (err error) {
	if p.item.preparedBy != k {
		k.prepare(p.item)
	}
	m := p.item.metric
	r, v := place(m.role, p)
	if !k.PublishPosition && m.role != roleMetric && m.role != roleBody || !k.PublishMetrics && r == roleMetric {
		return errFiltered
	}
	withQuality := p.quality != vqt.Good || v.Type == vqt.Null
	size := k.syntax.bodySize(len(v.Data))
	if r != roleBody {
		if k.scratch, err = k.appendMetrics(k.scratch[:0], p, withQuality); err != nil {
			return err
		}
		if size = len(k.scratch); r != roleMetric {
			size += 2 * kuraPositionFieldSize // its own field, and the position's timestamp
		}
	}
	repeats := *m.used == k.number || withQuality && *m.qualityUsed == k.number || k.open.fields[r].Type != vqt.Null
	if out.first != nil && (repeats || !k.batched || floorDiv(p.time, 1e6) != floorDiv(k.open.time, 1e6) || !out.admits(p.item) || k.size+size > out.limit(p.item)-kuraFrameSize) {
		k.flush(out)
	}
	out.include(p)
	k.open.time, k.size, *m.used = p.time, k.size+size, k.number
	if withQuality {
		*m.qualityUsed = k.number
	}
	switch r {
	case roleMetric:
		k.open.metrics = append(k.open.metrics, k.scratch...)
	case roleBody:
		k.open.fields[r] = v
	default:
		k.open.fields[r] = v
		k.positionPoints, k.positionMetrics = append(k.positionPoints, p.index), append(k.positionMetrics, k.scratch...)
	}
	if size > out.limit(p.item)-kuraFrameSize {
		return k.complete(out) // it is alone, and only its real size can tell
	}
	return nil
}

func (k *kura) appendMetrics(dst []byte, p *point, withQuality bool) (_ []byte, err error) {
	if p.value.Type.IsArray() {
		return nil, fmt.Errorf("a Kura metric cannot hold a value of type %s", p.value.Type)
	}
	if p.value.Type != vqt.Null {
		dst, err = k.syntax.appendMetric(dst, p.item.constants, p.value)
	}
	if err != nil || !withQuality {
		return dst, err
	}
	return k.syntax.appendMetric(dst, k.syntax.name(p.item.id()+QualitySuffix), vqt.IntValue(int64(p.quality)))
}

func (k *kura) flush(out *Output) {
	if out.first != nil {
		_ = k.complete(out) // add completes at once any payload that might be too large
	}
}

// complete emits the open payload, unless nothing is left of it or it is too large.
func (k *kura) complete(out *Output) (err error) {
	fields := &k.open.fields
	switch {
	case fields[roleLatitude].Type != vqt.Null && fields[roleLongitude].Type != vqt.Null:
		fields[roleTimestamp] = vqt.IntValue(floorDiv(k.open.time, 1e6))
	case k.PublishMetrics:
		clear(fields[:roleBody])
		k.open.metrics = append(k.open.metrics, k.positionMetrics...)
	default:
		clear(fields[:roleBody])
		out.Filtered = append(out.Filtered, k.positionPoints...)
	}
	if len(k.open.metrics) > 0 || fields[roleLatitude].Type != vqt.Null || fields[roleBody].Type != vqt.Null {
		buffer := k.syntax.appendPayload(out.buffer, &k.open)
		if size := len(buffer) - out.start; size > out.limit(out.first) {
			err = out.tooLarge(out.first, size)
		} else {
			out.buffer = buffer
			out.emit()
		}
	}
	out.first, k.open, k.size = nil, kuraPayload{metrics: k.open.metrics[:0]}, 0
	k.number, k.positionPoints, k.positionMetrics = k.number+1, k.positionPoints[:0], k.positionMetrics[:0]
	return err
}

// kuraRaw sends each body alone.
type kuraRaw struct {
	roles     map[string]role
	everyItem bool
}

func (k kuraRaw) add(out *Output, p *point) error {
	switch v := p.value; {
	case !k.everyItem && k.roles[p.item.Path] != roleBody:
		return errFiltered
	case v.Type != vqt.String && v.Type != vqt.Bytes:
		return fmt.Errorf("a raw body is a string or bytes, not %s", v.Type)
	case p.quality != vqt.Good:
		return errors.New("a raw body cannot show that its quality is not good")
	case len(v.Data) > out.limit(p.item):
		return out.tooLarge(p.item, len(v.Data))
	}
	out.buffer = append(out.buffer, p.value.Data...)
	out.include(p)
	out.emit()
	return nil
}

func (kuraRaw) flush(*Output) {}
