package model_test

import (
	"fmt"
	"strings"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/schema"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

const (
	broker  = other + "/Shared/Broker"
	cluster = master + "/Cluster"
	login   = `{"mqtt":{"broker":"b","username":"u","password":"sesame"}}`
)

func using(connection string) string {
	return fmt.Sprintf(`{"sink":{"mqtt":{"connection":%q,"topic":"t"}}}`, connection)
}

// newConnectedSite has the buffer use a connection that stands below another component.
func newConnectedSite(t failer) *system {
	s := newSite(t)
	s.do(change(put(store, "Buffer", using(broker)), put(broker, "Connection", login), put(cluster, "Connection", `{"kafka":{"bootstrap_servers":"k"}}`)))
	return s
}

func TestConnectedIsTheSinkWrittenInline(t *testing.T) {
	s := newConnectedSite(t)
	whole, err := s.Connected(s.Get(store))
	equal(t, err, nil)
	inline, err := schema.Decode(kind.BufferKind, `{"sink":{"mqtt":{"broker":"b","username":"u","password":"sesame","topic":"t"}}}`)
	equal(t, err, nil)
	equal(t, *kind.SinkOf(whole.Spec).MQTT, *kind.SinkOf(inline).MQTT)

	// What ctl get shows, with its defaults, applies back.
	effective, err := schema.Effective(kind.BufferKind, s.Get(store).Properties)
	equal(t, err, nil)
	s.do(change(put(store, "Buffer", effective)))
}

func TestConnectionRefusals(t *testing.T) {
	s := newConnectedSite(t)
	for message, edit := range map[string]*penstockv1.Edit{
		"sink.mqtt.connection: there is no connection \"" + broker + "s\"; the nearest for mqtt is " + broker: put(store, "Buffer", using(broker+"s")),
		cluster + " is a connection for kafka; the nearest for mqtt is " + broker:                             put(store, "Buffer", using(cluster)),
		"is not a connection: its kind is LocalCore; the nearest":                                             put(store, "Buffer", using(plant)),

		"sink.mqtt.password: it cannot stand beside connection":          set(store, `{"sink":{"mqtt":{"password":"x"}}}`),
		"sink.kafka.acks: it cannot stand beside connection":             put(store, "Buffer", `{"sink":{"kafka":{"connection":"`+cluster+`","acks":"all"}}}`),
		"sink.mqtt.broker: a value is required, or a connection":         put(store, "Buffer", using("")),
		"kafka.bootstrap_servers: a value is required":                   put(cluster, "Connection", `{"kafka":{}}`),
		"set one of kafka and mqtt":                                      put(cluster, "Connection", ""),
		broker + " is in use by " + store + " for mqtt":                  put(broker, "Connection", `{"kafka":{"bootstrap_servers":"k"}}`),
		"is in use by " + store + " for mqtt: give that another":         remove(broker, true),
		"Broker is in use by " + store + " for mqtt: give that another ": remove(other, false),
	} {
		s.refuses(change(edit), model.ErrInvalid, message)
	}
}

func TestAConnectionOutlastsItsUsers(t *testing.T) {
	s := newConnectedSite(t)
	const folder = master + "/Out"
	s.do(change(put(folder+"/a", "Buffer", using(folder+"/c")), put(folder+"/c", "Connection", login), put(master+"/b", "Buffer", using(folder+"/c"))))
	s.refuses(change(remove(folder, false), remove(master+"/b", false)), model.ErrInvalid, "in use by "+master+"/b")
	s.do(change(remove(master+"/b", true), remove(folder, false)))
	equal(t, paths(s.Removals()), []string{folder})
	s.refuses(change(put(store, "Buffer", using(folder+"/c"))), model.ErrInvalid, "is being removed")
	s.refuses(change(remove(folder+"/c", true)), model.ErrInvalid, "in use by "+folder+"/a")
	s.do(command(&nodev1.FinishRemoval{Id: s.id(folder)}))
	equal(t, s.Get(folder+"/c") == nil, true)
}

func TestReferencesFollowAMoveAndItsUndo(t *testing.T) {
	s := newConnectedSite(t)
	id := s.logged(change(move(other+"/Shared", plant+"/Ours")))
	equal(t, s.Get(store).Connection(), plant+"/Ours/Broker")
	s.do(undo(id))
	equal(t, s.Get(store).Connection(), broker)
}

func TestAConnectionsSecretsFollowItsUsers(t *testing.T) {
	s := newConnectedSite(t)
	slices := map[string]*model.Tree{plant: model.Empty(), line: model.Empty(), other: model.Empty(), master: model.Empty()}
	holders := func(connection string, want ...string) {
		t.Helper()
		var got []string
		for _, path := range []string{master, other, plant, line} {
			slices[path] = follow(t, slices[path], s.Tree, s.id(path))
			properties := slices[path].Get(connection).Properties
			equal(t, follow(t, model.Empty(), s.Tree, s.id(path)).Get(connection).Properties, properties)
			if strings.Contains(properties, "sesame") {
				got = append(got, path)
			}
		}
		equal(t, got, append([]string{master}, want...))
	}
	holders(broker, plant)
	s.do(change(move(store, line+"/Out")))
	holders(broker, line)
	s.do(change(put(other+"/Out", "Publisher", using(broker))))
	holders(broker, other, line)
	s.do(change(move(broker, plant+"/Broker")))
	holders(plant+"/Broker", other, line)
	s.do(change(put(line+"/Out", "Buffer", "")))
	holders(plant+"/Broker", other)
	s.do(change(remove(other+"/Out", true)))
	holders(plant + "/Broker")
}

func TestALimitedAdminKeepsToItsConnections(t *testing.T) {
	s := newConnectedSite(t)
	const own, spare = plant + "/Own", plant + "/Spare"
	s.refuses(within(plant, change(put(plant+"/New", "Buffer", using(broker)))), model.ErrDenied, "uses a connection outside it")
	s.refuses(within(plant, change(set(store, `{"sink":{"mqtt":{"topic":"theirs"}}}`))), model.ErrDenied, "uses a connection outside it")
	s.refuses(within(plant, change(put(plant+"/New", "Buffer", using(plant+"/../Other/Shared/Broker")))), model.ErrInvalid, "create a Connection")
	s.do(within(plant, change(set(store, `{"limits":{"latency":"2s"}}`), put(own, "Connection", login), put(spare, "Connection", login))))

	s.do(change(put(store, "Buffer", using(own))))
	s.refuses(within(plant, change(set(own, `{"mqtt":{"broker":"theirs"}}`))), model.ErrDenied, "must give the secret again")
	equal(t, s.Reach(store), model.SystemPath)
	s.do(within(plant, change(set(own, `{"mqtt":{"broker":"theirs","password":"x"}}`))))
	equal(t, s.Reach(store), plant)

	s.do(change(put(other+"/Out", "Publisher", using(own)), put(store, "Buffer", "")))
	s.refuses(within(plant, change(set(own, `{"mqtt":{"broker":"again","password":"x"}}`))), model.ErrDenied, "that a store outside it uses")
	s.refuses(within(plant, change(remove(own, false), move(spare, own))), model.ErrInvalid, "in use by a store outside "+plant)
}

func TestTriers(t *testing.T) {
	s := newConnectedSite(t)
	s.do(change(put(line+"/Out", "Publisher", using(broker)), put(line+"/Open", "Connection", `{"mqtt":{"broker":"b","username":"u","password":"${env:P}"}}`)))
	equal(t, paths(s.Triers(s.Get(store), "")), []string{plant})
	equal(t, paths(s.Triers(s.Get(broker), "")), []string{line, plant})
	equal(t, paths(s.Triers(s.Get(broker).Redacted(), other)), []string{master})
	equal(t, paths(s.Triers(s.Get(line+"/Open"), "")), []string{line})
}
