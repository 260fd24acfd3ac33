package topic_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/model/modelfile"
	"penstock/pkg/topic"
	nodev1 "penstock/proto/penstock/node/v1"
	pb "penstock/proto/penstock/v1"
)

// In these tests' texts, @ stands for the master's path.
const site = `objects:
  - {path: @/B, kind: Broker, listen: "127.0.0.1:2001"}
  - {path: @/Two, kind: Broker, listen: "0.0.0.0:2002"}
  - {path: @/Line, kind: Connector}
  - {path: @/X, kind: Connection, mqtt: {broker: "tcp://x.invalid"}}
  - {path: @/AlsoX, kind: Connection, mqtt: {broker: "mqtt://X.invalid:1883"}}
  - {path: @/Y, kind: Connection, mqtt: {broker: "tcp://y.invalid"}}
  - {path: @/ToB, kind: Connection, mqtt: {broker: "tcp://localhost:2001"}}
  - {path: @/ToTwo, kind: Connection, mqtt: {broker: "tcp://127.0.0.1:2002"}}
  - {path: @/B/Scale, kind: Transform, steps: [{lua: {script: "return {}"}}]}`

func long(text string) string { return strings.ReplaceAll(text, "@", model.MasterPath) }

func read(t testing.TB, file string) []*pb.Edit {
	t.Helper()
	edits, err := modelfile.Read(strings.NewReader(long(file)), "f")
	if err != nil {
		t.Fatal(err)
	}
	return edits
}

func change(tree *model.Tree, under string, edits ...*pb.Edit) (*model.Tree, error) {
	after, _, err := model.Apply(tree, &nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: edits, Under: long(under)}}})
	if err == nil {
		err = topic.Check(tree, after, edits)
	}
	return after, err
}

func newSite(t testing.TB, more string) *model.Tree {
	t.Helper()
	tree, _, err := model.Apply(model.Empty(), &nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{}}})
	if err == nil {
		tree, err = change(tree, "", read(t, site+more)...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

// topics makes a Topic below B of each line, which starts with its mqtt_topic.
func topics(lines ...string) (text string) {
	for i, line := range lines {
		name, rest, _ := strings.Cut(line, " ")
		text += fmt.Sprintf("\n  - {path: @/B/t%d, kind: Topic, mqtt_topic: %q, %s}", i, name, rest)
	}
	return text
}

func to(target string) string { return fmt.Sprintf("forward_to_topics: [%q],", target) }

func from(connection string) string {
	return "subscribe_to_external_broker: {connection: @/" + connection + "},"
}

func out(connection, target string) string {
	return fmt.Sprintf("forward_to_external_brokers: [{connection: @/%s, topic: %q}],", connection, target)
}

func want(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || !strings.Contains(fmt.Sprint(err), long(text)) {
		t.Errorf("got  %v\nwant %s", err, long(text))
	}
}

func TestLoopsAreRefusedByName(t *testing.T) {
	tree := newSite(t, "")
	publisher := func(topic string) string {
		return fmt.Sprintf(`
  - {path: @/P, kind: Publisher, sink: {mqtt: {connection: @/B, topic: %q}}}
  - {path: @, kind: Core, data_store_sets: [{name: out, stores: [@/P]}]}`, topic)
	}
	for name, c := range map[string][2]string{
		"items that are published":  {topics("a/+ archive: out, items: {}", "b/# "+to("a/1")) + publisher("b/{name}"), "loop: a/+ -> the items of @/B/t0 -> @/P -> b/item"},
		"items published elsewhere": {topics("a/+ archive: out, items: {}") + publisher("{path}"), ""},
		"items in another set":      {topics("a/+ items: {}") + publisher("a/{name}"), ""},
		"two topics":                {topics("a "+to("b"), "b "+to("a")), "f:3: @/B/t1: forward_to_topics.0: messages would go round in a loop: a -> b -> a"},
		"behind a tail":             {topics("z "+to("a"), "a "+to("b"), "b "+to("c"), "c "+to("a")), "loop: a -> b -> c -> a"},
		"a diamond":                 {topics(`a forward_to_topics: [b, c]`, "b "+to("d"), "c "+to("d")), ""},
		"to itself":                 {topics("a "+to("a"), "b/# "+to("{topic}"), "c/+ "+to("c/all")), ""},
		"a wildcard":                {topics("a/+/t "+to("b"), "b "+to("a/1/t")), "loop: a/+/t -> b -> a/1/t"},
		"a wildcard that misses":    {topics("a/+/t "+to("b"), "b "+to("a/1/u")), ""},
		"the parent of a wildcard":  {topics("a/# "+to("b"), "b "+to("a")), "loop: a/# -> b -> a"},
		"a growing name":            {topics("# " + to("old/{topic}")), "loop: # -> old/#"},
		"a name that grows once":    {topics("new/# " + to("old/{topic}")), ""},
		"a forward taken twice":     {topics("a/+ "+to("b/{topic}"), "b/a/1 "+to("a/2")), ""},
		"a reserved topic":          {topics("# " + to("$old/{topic}")), ""},
		"a bridge both ways":        {topics("a/# " + from("X") + out("AlsoX", "{topic}") + to("b")), ""},
		"a subscription":            {topics("a "+out("X", "b"), "b "+from("AlsoX")+to("a")), "loop: a -> b (on x.invalid:1883) -> b -> a"},
		"a renaming bridge":         {topics("a/# " + from("X") + out("X", "a/{topic}")), "loop: a/# -> a/a/# (on x.invalid:1883) -> a/a/#"},
		"another broker's topic":    {topics("a "+out("X", "b"), "b "+from("Y")+to("a")), ""},
		"two bridges":               {topics("a "+from("X")+out("Y", "a"), "+ "+from("Y")+out("X", "{topic}")), "loop: a -> a (on y.invalid:1883) -> a -> a (on x.invalid:1883) -> a"},
		"its own port":              {topics("a " + out("ToB", "a")), "loop: a -> a"},
		"its own subscriber":        {topics("a " + from("ToB")), "loop: a -> a"},
		"two of our brokers": {
			topics("a "+out("ToTwo", "b")) + "\n  - {path: @/Two/b, kind: Topic, mqtt_topic: b, " + out("ToB", "a") + "}", "loop: a -> b (on @/Two) -> a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := change(tree, "", read(t, "objects:"+c[0])...)
			want(t, err, c[1])
		})
	}
}

// Whatever the check lets pass, every message comes to rest.
func TestForwardsThatPassDoEnd(t *testing.T) {
	tree := newSite(t, "")
	name := func(last ...string) *rapid.Generator[string] {
		return rapid.Custom(func(t *rapid.T) string {
			levels := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "+"}[:len(last)-1]), 0, 2).Draw(t, "levels")
			return strings.Join(append(levels, rapid.SampledFrom(last).Draw(t, "last")), "/")
		})
	}
	rapid.Check(t, func(r *rapid.T) {
		forwards := rapid.MapOfN(name("a", "b", "+", "#"), name("a", "b", "{topic}"), 1, 5).Draw(r, "forwards")
		var lines []string
		for _, matching := range slices.Sorted(maps.Keys(forwards)) {
			lines = append(lines, matching+" "+to(forwards[matching]))
		}
		if _, err := change(tree, "", read(t, "objects:"+topics(lines...))...); err != nil {
			want(t, err, "go round in a loop")
			return
		}
		var send func(topic string, hops int)
		send = func(topic string, hops int) {
			if hops > len(forwards)*len(forwards) {
				r.Fatalf("%s is still on its way", topic)
			}
			for matching, target := range forwards {
				if next := kind.Target(target, topic); filter.Match(matching, topic) && next != topic {
					send(next, hops+1)
				}
			}
		}
		for _, start := range strings.Fields("a b c a/a a/b b/a b/b c/a a/c a/a/a a/b/a b/a/b b/b/b a/a/b c/c/c/c") {
			send(start, 0)
		}
	})
}

func TestATransformDoesNotGoWithAnotherTopic(t *testing.T) {
	tree := newSite(t, topics("a transform: Old/Scale")+`
  - {path: @/B/Old/Scale, kind: Transform, steps: [{lua: {script: "return {}"}}]}
  - {path: @/B/Old/b, kind: Topic, mqtt_topic: b, transform: Old/Scale}`)
	_, err := change(tree, "", &pb.Edit{Operation: pb.Operation_OPERATION_REMOVE, Path: long("@/B/Old")})
	want(t, err, `the topic "a" uses the transform Old/Scale`)
}

func TestALongChainIsCheckedOnce(t *testing.T) {
	const length = 5000
	lines := make([]string, length)
	for i := range lines {
		lines[i] = fmt.Sprintf("%d forward_to_topics: ['%d', '%d']", i, i+1, i+2)
	}
	_, err := change(newSite(t, topics(lines...)), "", read(t, fmt.Sprintf("objects: [{path: @/B/end, kind: Topic, mqtt_topic: '%d', %s}]", length, to("0")))...)
	want(t, err, " -> ... -> ")
}

func TestEditsThatWouldBreakATopicAreRefused(t *testing.T) {
	tree := newSite(t, topics("a transform: Scale, table_name: A, "+out("X", "b"), "b "+from("Y")+to("a")))
	put := func(object string) *pb.Edit { return read(t, "objects: ["+object+"]")[0] }
	set := func(patch string) *pb.Edit {
		return &pb.Edit{Operation: pb.Operation_OPERATION_SET, Path: long("@/B/t0"), Properties: patch}
	}
	edit := func(operation pb.Operation, path, newPath string) *pb.Edit {
		return &pb.Edit{Operation: operation, Path: long(path), NewPath: long(newPath)}
	}
	for _, c := range []struct {
		under string
		edit  *pb.Edit
		want  string
	}{
		{"", put(`{path: @/T, kind: Topic, mqtt_topic: c}`), "a Topic must stand below its Broker"},
		{"", edit(pb.Operation_OPERATION_MOVE, "@/B/t1", "@/t1"), "a Topic must stand below its Broker"},
		{"", put(`{path: @/B/Inner, kind: Broker}`), "cannot stand below another"},
		{"", put(`{path: @/B/T, kind: Topic, mqtt_topic: a}`), `have the same mqtt_topic, "a"`},
		{"", put(`{path: @/Two/T, kind: Topic, mqtt_topic: a}`), ""},
		{"", put(`{path: @/B/T, kind: Topic, mqtt_topic: c, table_name: A}`), `have the same table_name, "A"`},
		{"", set(`{"mqtt_topic": "c/#/d"}`), "# the whole last level"},
		{"", set(`{"forward_to_topics": ["d/+"]}`), "has a wildcard"},
		{"", set(`{"table_name": "1st"}`), "may not start with a digit"},
		{"", set(`{"retention_policy": "do_not_persist"}`), "need stored messages"},
		{"", put(`{path: @/B/T, kind: Topic, mqtt_topic: c, transform: Scal}`), "the nearest is Scale"},
		{"", put(`{path: @/Two/T, kind: Topic, mqtt_topic: c, transform: @/B/Scale}`), "which @/Two would not have"},
		{"", put(`{path: @/B/Scale, kind: Transform, steps: [{lua: {script: "return {"}}]}`), "steps.0.lua: script:1:"},
		{"", put(`{path: @/B/T, kind: Topic, mqtt_topic: c, items: {item: "{nothing}"}}`), "items"},
		{"", put(`{path: @/B/T, kind: Topic, mqtt_topic: c, ` + out("Z", "c") + `}`), "forward_to_external_brokers.0.connection: there is no connection"},
		{"", put(`{path: @/Y, kind: Connection, mqtt: {broker: "tcp://x.invalid"}}`), "loop: a -> b (on x.invalid:1883) -> b -> a"},
		{"", edit(pb.Operation_OPERATION_REMOVE, "@/X", ""), "@/X is in use by @/B/t0"},
		{"", edit(pb.Operation_OPERATION_REMOVE, "@/B/Scale", ""), `the topic "a" uses the transform Scale`},
		{"", edit(pb.Operation_OPERATION_REMOVE, "@/B", ""), ""},
		{"", edit(pb.Operation_OPERATION_MOVE, "@/B/t1", "@/Two/t1"), "@/B/t1 cannot move to another broker or component"},
		{"", edit(pb.Operation_OPERATION_MOVE, "@/B", "@/Line/B"), "@/B/t0 cannot move to another broker or component"},
		{"", edit(pb.Operation_OPERATION_MOVE, "@/B", "@/Renamed"), ""},
		{"", edit(pb.Operation_OPERATION_MOVE, "@/B/t1", "@/B/Old/t1"), ""},
		{"@/Line", put(`{path: @/Line/P, kind: Publisher, sink: {mqtt: {connection: @/B, topic: a}}}`), "uses a connection outside it"},
		{"@/Line", put(`{path: @/Line/P, kind: Publisher, sink: {mqtt: {broker: "penstock:@/B", topic: a}}}`), "broker must be tcp://"},
		{"@/Line", put(`{path: @/Line/C, kind: Connection, mqtt: {broker: "penstock:@/B"}}`), "broker must be tcp://"},
		{"@/B/Mine", put(`{path: @/B/Mine/T, kind: Topic, mqtt_topic: "#"}`), "may not change the topics of a broker above it"},
		{"@/B", put(`{path: @/B/T, kind: Topic, mqtt_topic: c, ` + out("X", "c") + `}`), "uses a connection outside it"},
		{"@/B", put(`{path: @/B/T, kind: Topic, mqtt_topic: c, items: {item: @/Line/c}}`), "@/Line/c is outside"},
		{"@/B", put(`{path: @/B/T, kind: Topic, mqtt_topic: c, items: {}}`), ""},
	} {
		_, err := change(tree, c.under, c.edit)
		want(t, err, c.want)
	}
}

func TestALimitedAdminCannotMoveATopicIntoABrokerAboveIt(t *testing.T) {
	edits := append(read(t, `objects: [{path: @/B/Mine/Own, kind: Broker}, {path: @/B/Mine/Own/T, kind: Topic, mqtt_topic: "#"}]`),
		&pb.Edit{Operation: pb.Operation_OPERATION_MOVE, Path: long("@/B/Mine/Own/T"), NewPath: long("@/B/Mine/T")},
		&pb.Edit{Operation: pb.Operation_OPERATION_REMOVE, Path: long("@/B/Mine/Own")})
	_, err := change(newSite(t, ""), "@/B/Mine", edits...)
	want(t, err, "may not change the topics of a broker above it")
}

func TestABrokerCannotStandOnAComponentBelowAnother(t *testing.T) {
	_, err := change(newSite(t, ""), "@/B/Mine", read(t, `objects: [{path: @/B/Mine/Line, kind: Connector}, {path: @/B/Mine/Line/Own, kind: Broker}]`)...)
	want(t, err, "cannot stand below another, @/B")
}

func TestTopicsFollowTheirConnections(t *testing.T) {
	tree := newSite(t, topics("a forward_to_external_brokers: [{connection: @/X}, {connection: @/Y}, {connection: @/X, topic: b}], "+from("X")))
	tree, err := change(tree, "", &pb.Edit{Operation: pb.Operation_OPERATION_MOVE, Path: long("@/X"), NewPath: long("@/Moved")})
	if got := tree.Get(long("@/B/t0")).Properties; err != nil || strings.Count(got, "/Moved") != 3 || strings.Count(got, "/Y") != 1 {
		t.Errorf("got %s, %v", got, err)
	}
}

// BenchmarkAddTopic is the master's work for one configureTopic, beside other topics of the same kind.
func BenchmarkAddTopic(b *testing.B) {
	for name, settings := range map[string]string{"plain": "", "forwarding": to("out/{topic}")} {
		for _, count := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				var text strings.Builder
				for i := range count {
					fmt.Fprintf(&text, "\n  - {path: @/B/t%d, kind: Topic, mqtt_topic: in/%[1]d, %s}", i, settings)
				}
				tree, edits := newSite(b, text.String()), read(b, "objects: [{path: @/B/new, kind: Topic, mqtt_topic: new, "+settings+"}]")
				for b.Loop() {
					if _, err := change(tree, "", edits...); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
