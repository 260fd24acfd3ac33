package store

import (
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/payload"
	"penstock/pkg/payload/registry"
	"penstock/pkg/push"
	"penstock/pkg/sink"
)

// Registries are the schema registries of a sink's clusters.
type Registries map[sink.Cluster]*registry.Client

// OpenRegistries takes a sink that names a broker. It does not connect, so a result that is never used needs no Close.
func OpenRegistries(spec *kind.Sink) (r Registries, err error) {
	r = Registries{}
	if k := spec.Kafka; k != nil && k.SchemaRegistry != nil {
		if r[sink.Primary], err = registry.New(*k.SchemaRegistry); err == nil && k.Failover != nil {
			r[sink.Failover], err = registry.New(*k.Failover.SchemaRegistry)
		}
	}
	return r, err
}

// Of gives a cluster's registry, or nil.
func (r Registries) Of(cluster sink.Cluster) payload.Registry {
	if client := r[cluster]; client != nil {
		return client
	}
	return nil
}

// Close releases their connections.
func (r Registries) Close() {
	for _, client := range r {
		client.Close()
	}
}

// Outlet is a sink with its registries.
type Outlet struct {
	sink.Sink
	Registries
}

// OpenOutlet takes a sink that names a broker.
func OpenOutlet(spec *kind.Sink, router *push.Router, id uint64, log *slog.Logger) (o *Outlet, err error) {
	o = &Outlet{}
	if o.Registries, err = OpenRegistries(spec); err == nil {
		o.Sink, err = OpenSinkFrom(router, id, spec, log)
	}
	return o, err
}

// Close implements sink.Sink.
func (o *Outlet) Close() error {
	o.Registries.Close()
	return o.Sink.Close()
}
