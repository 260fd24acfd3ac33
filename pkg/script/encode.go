package script

import (
	"context"
	"errors"
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/kind"
	"penstock/pkg/lua53"
	"penstock/pkg/payload"
	"penstock/pkg/schema"
	"penstock/pkg/sink"
	nodev1 "penstock/proto/penstock/node/v1"
)

// maxEncoders bounds the different settings that an instance keeps, and so those of one call.
const maxEncoders = 16

// encodeSettings is the argument of iter:encode.
type encodeSettings struct {
	kind.Payload
	Topic string `json:"topic"`
	Key   string `json:"key"`
}

// encoder is what an instance keeps for one set of settings.
type encoder struct {
	*payload.Encoder
	route    payload.Route
	catalogs map[string]*payload.Catalog // by the source's path
	out      payload.Output
	latest   *encoded // the only one that may read out
}

// inUse reports whether the script can still read the encoder's messages.
func (e *encoder) inUse() bool { return e.latest != nil && e.latest.it.call != nil }

func (e *encoder) catalog(source string) *payload.Catalog {
	if e.catalogs[source] == nil {
		e.catalogs[source] = payload.NewCatalog(func(definition *nodev1.Item) *payload.Item {
			item := payload.Describe(definition)
			e.route.Address(item, source, e.Batched())
			return item
		})
	}
	return e.catalogs[source]
}

// encode is iter:encode. It takes the points that are neither acknowledged nor set aside.
func (it *iterator) encode(l *lua.LState) int {
	e, err := it.in.encoderFor(l.Get(2))
	if err != nil {
		l.RaiseError("encode: %s", err)
	}
	// It reads every point, as a loop would.
	if total := it.points.Len(); it.read < total {
		if it.read == it.acked && it.read > 0 {
			check(l, it.saveState())
		}
		it.read = total
	}
	it.in.reached, e.latest = it.read, nil
	m := &encoded{it: it, encoder: e, first: it.acked}
	if m.cluster, err = it.fill(e); err != nil {
		l.RaiseError("encode: %s", err)
	}
	e.latest, m.count = m, len(e.out.Messages)
	m.setAside(l, e.out.Rejected)
	return push(l, &lua.LUserData{Value: m, Metatable: it.in.messages}, it.lastID(it.points.Len()))
}

// fill makes an encoder's messages, and gives the cluster that they are for.
func (it *iterator) fill(e *encoder) (cluster sink.Cluster, err error) {
	in, points := it.in, it.points.Slice(it.acked, it.points.Len())
	request := payload.Request{Points: points, Items: e.catalog(it.call.SourcePath).Items(points.Items, it.call.Items), Into: &e.out, MaxTotal: in.roomForMessages()}
	for index := range it.aside {
		if index >= it.acked {
			request.Items[index-it.acked] = nil
		}
	}
	if broker := in.config.Sink; broker != nil {
		if in.vm.Wait(func(ctx context.Context) { err = in.limits.Aim(ctx, broker, request.Items) }); err != nil {
			return cluster, err
		}
		cluster = in.limits.Cluster()
		if registry := broker.Registry(cluster); registry != nil {
			request.Registry = untimed{in.vm, registry}
		}
	}
	if e.UsesRegistry() {
		if in.cluster != sink.AnyCluster && in.cluster != cluster {
			return cluster, sink.ErrClusterChanged
		}
		in.cluster = cluster
	}
	if _, err = e.Encode(context.Background(), request); errors.Is(err, payload.ErrTooMuch) { // only untimed waits, and it has the call's context
		e.out = payload.Output{}
		err = fmt.Errorf("%w: lower limits.call_items, or raise processing.max_memory", err)
	}
	return cluster, err
}

// roomForMessages holds the payloads of a call to max_memory, since Lua's own count does not see them.
func (in *Instance) roomForMessages() int {
	room := int(in.config.MaxMemory)
	if room == 0 {
		return 0
	}
	for _, e := range in.encoders {
		if e.inUse() {
			room -= e.out.Size()
		}
	}
	return max(room, 1)
}

// untimed asks a registry with the timeout clock stopped.
type untimed struct {
	vm       *lua53.State
	registry payload.Registry
}

func (u untimed) ID(_ context.Context, subject, schema string) (id uint32, err error) {
	u.vm.Wait(func(ctx context.Context) { id, err = u.registry.ID(ctx, subject, schema) })
	return id, err
}

func (in *Instance) encoderFor(settings lua.LValue) (_ *encoder, err error) {
	text := []byte(schema.None)
	if settings.Type() == lua.LTTable {
		text, err = in.vm.EncodeJSON(settings)
	} else if settings != lua.LNil {
		err = fmt.Errorf("it takes a table of settings, not %s", describe(settings))
	}
	if e := in.encoders[string(text)]; e != nil || err != nil {
		return e, err
	}
	for key, e := range in.encoders {
		if len(in.encoders) == maxEncoders && !e.inUse() {
			delete(in.encoders, key)
		}
	}
	if len(in.encoders) == maxEncoders {
		return nil, fmt.Errorf("one call can use at most %d different settings", maxEncoders)
	}
	e, err := in.newEncoder(string(text))
	if err == nil {
		in.encoders[string(text)] = e
	}
	return e, err
}

func (in *Instance) newEncoder(text string) (*encoder, error) {
	settings, err := schema.DecodeSection[encodeSettings](text)
	if err != nil {
		return nil, err
	}
	var to *kind.Sink
	if in.config.Sink != nil {
		to = in.config.Sink.Settings()
	}
	e := &encoder{catalogs: map[string]*payload.Catalog{}}
	if e.route, err = payload.NewRoute(to, settings.Topic, settings.Key); err == nil {
		e.Encoder, err = payload.New(settings.Payload, e.route.Target)
	}
	return e, err
}
