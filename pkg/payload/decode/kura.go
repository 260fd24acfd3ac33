package decode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/klauspost/compress/gzip"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// The members of a payload in Kura's simple JSON. Protobuf is read into the same.
const (
	sentOn, position, metrics, body = "sentOn", "position", "metrics", "body"
	positionTime                    = "timestamp"
)

// kura reads Kura's payloads.
type kura struct {
	// ids names the items for the body and the fields of the position, where the user did.
	ids            map[string]string
	qualityMetrics string

	unzip    gzip.Reader
	unzipped bytes.Buffer
}

func newKura(format *kind.KuraDecoding) (*kura, error) {
	f := payload.OrDefaults(format)
	k := &kura{qualityMetrics: f.QualityMetrics, ids: map[string]string{}}
	if p := f.Position; p != nil {
		k.ids = map[string]string{
			"latitude": p.Latitude, "longitude": p.Longitude, "altitude": p.Altitude, "precision": p.Precision,
			"heading": p.Heading, "speed": p.Speed, "satellites": p.Satellites, "status": p.Status,
		}
	}
	k.ids[body] = f.Body
	for _, id := range k.ids {
		if _, err := model.Clean(id); id != "" && err != nil {
			return nil, schema.Faultf("kura", "%w", err)
		}
	}
	return k, nil
}

// fits reports whether a message has Kura's members and no others.
func (*kura) fits(t *tree) bool {
	for member := range t.children(0) {
		if key := t.nodes[member].key; key != sentOn && key != position && key != metrics && key != body {
			return false
		}
	}
	return t.given(t.member(0, sentOn)) && t.is(t.member(0, metrics), object)
}

func (k *kura) emit(d *Decoder) error {
	t, base := &d.value, len(d.path)
	when, err := kuraTime(t, 0, sentOn, d.now)
	if err != nil {
		return err
	}
	for i := range t.children(0) {
		switch key := t.nodes[i].key; {
		case key == sentOn || !t.given(i):
		case key == metrics && t.is(i, object):
			err = k.addMetrics(d, i, when)
		case key == position && t.is(i, object):
			err = k.addPosition(d, i, when)
		case key == body && t.is(i, leaf):
			err = k.addBody(d, t.nodes[i].value, when)
		default:
			err = fmt.Errorf("not a Kura payload, whose members are sentOn, position, metrics and body: it has %.64q", key)
		}
		if d.path = d.path[:base]; err != nil {
			return err
		}
	}
	if !t.is(0, object) {
		return errors.New("not a Kura payload, which is an object")
	}
	return nil
}

func kuraTime(t *tree, parent int, key string, otherwise int64) (int64, error) {
	i := t.member(parent, key)
	if !t.given(i) {
		return otherwise, nil
	}
	return readField(t, i, field{key}, func(v vqt.Value) (int64, error) { return (&clock{unit: 1e6}).read(v, 0) })
}

func (k *kura) addBody(d *Decoder, v vqt.Value, when int64) error {
	if v.Type == vqt.String {
		data, err := base64.StdEncoding.DecodeString(v.Data)
		if v = (vqt.Value{Type: vqt.Bytes, Data: borrow(data)}); err != nil {
			return fmt.Errorf("the body: %w", err)
		}
	}
	if k.ids[body] != "" {
		d.appendID(k.ids[body])
	} else {
		d.appendID(body)
	}
	return d.add(vqt.Point{Value: v, Time: when})
}

func (k *kura) addPosition(d *Decoder, parent int, when int64) (err error) {
	t, base := &d.value, len(d.path)
	if when, err = kuraTime(t, parent, positionTime, when); err != nil {
		return err
	}
	for i := range t.children(parent) {
		key := t.nodes[i].key
		if d.path = d.path[:base]; key == positionTime {
			continue
		} else if k.ids[key] != "" {
			d.appendID(k.ids[key])
		} else {
			d.appendID(position)
			d.path = appendName(append(d.path, '/'), key)
		}
		if err := d.addMembers(i, vqt.Point{Time: when}, nil); err != nil {
			return err
		}
	}
	return nil
}

func (k *kura) addMetrics(d *Decoder, parent int, when int64) (err error) {
	t, base, end := &d.value, len(d.path), int(d.value.nodes[parent].end)
	for i := parent + 1; i < end; i++ {
		name, p := t.nodes[i].key, vqt.Point{Value: t.nodes[i].value, Time: when}
		if !t.is(i, leaf) {
			return fmt.Errorf("the metric %.64q is not a single value", name)
		}
		if t.untyped {
			p.Value, _ = retype(p.Value, vqt.Null, 1) // with no type to reach, it cannot fail
		}
		if of, found := k.qualityOf(t.nodes[i], ""); found {
			name, p.Value, p.Quality = of, vqt.Value{}, uint32(p.Value.Bits)
		} else if i+1 < end {
			if of, found := k.qualityOf(t.nodes[i+1], name); found && of == name {
				i++
				p.Quality = uint32(t.nodes[i].value.Bits)
			}
		}
		d.path = d.path[:base]
		d.appendID(name)
		if err := d.add(p); err != nil {
			return err
		}
	}
	return nil
}

// qualityOf names the metric whose quality another gives. A device's air_quality of 42 is
// a measurement, so auto takes only a code that is not good, or one that follows its path's value.
func (k *kura) qualityOf(n node, previous string) (name string, found bool) {
	name, found = strings.CutSuffix(n.key, payload.QualitySuffix)
	code := n.value.Bits
	if !found || n.value.Type != vqt.Int64 || code > math.MaxUint32 || k.qualityMetrics == "none" {
		return "", false
	}
	return name, k.qualityMetrics == "all" || code >= uint64(vqt.Uncertain) || code != 0 && name == previous && strings.HasPrefix(name, "/")
}
