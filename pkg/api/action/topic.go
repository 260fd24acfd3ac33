package action

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/schema"
	pb "penstock/proto/penstock/v1"
)

func (c *call) topicService() pb.TopicServiceClient {
	return pb.NewTopicServiceClient(c.node.Conn(c.tree.Host(c.broker).ID))
}

// known lists the topics that match a filter, which may be empty.
func (c *call) known(ctx context.Context, filter string) (list []*pb.TopicInfo, err error) {
	answers, err := all(c.topicService().ListTopics(ctx, &pb.ListTopicsRequest{Broker: c.broker.Path, Filter: filter}))
	for _, answer := range answers {
		list = append(list, answer.Topics...)
	}
	return list, err
}

// info gives nil for a topic that is neither configured nor published to.
func (c *call) info(ctx context.Context, name string) (*pb.TopicInfo, error) {
	list, err := c.known(ctx, name)
	if i := slices.IndexFunc(list, func(t *pb.TopicInfo) bool { return t.Name == name }); i >= 0 {
		return list[i], nil
	}
	return nil, err
}

func (c *call) topicName() string {
	name := c.params.required("topic")
	if err := kind.CheckFilter(name); err != nil {
		c.params.fail("topic", "%v", err)
	}
	return name
}

func (c *call) force() bool { return member[bool](&c.params, "force", "true or false") }

func (c *call) configureTopic(ctx context.Context) error {
	name, intent, force := c.topicName(), c.intent(), c.force()
	patch := c.settings(name)
	err := c.params.done()
	if err != nil {
		return err
	}
	// If a path is taken, another object has it, or another request has just created the topic.
	paths := c.topicPaths(name)
	for ; ; paths = paths[1:] {
		o, own, failure := c.settingsOf(ctx, name)
		var published *pb.TopicInfo
		if failure == nil && !own && intent != "upsert" {
			published, failure = c.info(ctx, name)
		}
		switch failure = cmp.Or(failure, checkIntent(intent, "topic", name, own || published != nil)); {
		case failure != nil:
			return failure
		case own:
			return c.reconfigure(ctx, o, patch, force)
		case len(paths) == 0:
			return err
		}
		if err = c.create(ctx, paths[0], o, maps.Clone(patch)); status.Code(err) != codes.AlreadyExists {
			return err
		}
		c.outdated = true
	}
}

// create makes a topic's object. Covering, unless nil, is that of a filter.
func (c *call) create(ctx context.Context, path string, covering *model.Object, patch properties) error {
	if covering != nil && filter.CheckName(patch["mqtt_topic"].(string)) == nil {
		if err := inherit(patch, covering); err != nil {
			return err
		}
	}
	for property, value := range map[string]string{"database_name": c.session.database, "owner_name": c.session.owner} {
		if value != "" && patch[property] == nil {
			patch[property] = value
		}
	}
	return c.change(ctx, edit(pb.Operation_OPERATION_CREATE, kind.TopicKind, path, patch))
}

// reconfigure calls off a removal. With force it drops the backlogs of the forwards that the topic no longer has.
func (c *call) reconfigure(ctx context.Context, o *model.Object, patch properties, force bool) error {
	var edits []*pb.Edit
	if o.Removing {
		c.warn("the topic was still passing on its backlog before it went, so it stays, with the settings that it had")
		edits = append(edits, &pb.Edit{Operation: pb.Operation_OPERATION_PUT, Path: o.Path, Properties: o.Properties})
	}
	if _, given := patch["metadata"]; given { // which a patch alone would merge
		edits = append(edits, edit(pb.Operation_OPERATION_SET, "", o.Path, properties{"metadata": nil}))
	}
	if err := c.change(ctx, append(edits, edit(pb.Operation_OPERATION_SET, "", o.Path, patch))...); err != nil || !force {
		return err
	}
	below, err := c.fetch(ctx, &pb.ListRequest{Path: o.Path, Recursive: true})
	for _, ended := range below {
		if !ended.Ended() || model.Dir(ended.Path) != o.Path {
			continue
		}
		gone := removal(ended.Path)
		gone.Force = true
		if failure := c.change(ctx, gone); failure == nil {
			c.Warnings = slices.DeleteFunc(c.Warnings, func(note string) bool { return strings.HasPrefix(note, ended.Path+" ") })
			c.warn("what %s had yet to pass on is dropped", ended.Path)
		} else if status.Code(failure) != codes.NotFound { // it may have drained meanwhile
			return failure
		}
	}
	return err
}

// inherit gives a new object the settings that its topic has had from a filter, since what a request leaves out keeps its value.
func inherit(patch properties, covering *model.Object) error {
	var held map[string]json.RawMessage
	err := json.Unmarshal([]byte(covering.Properties), &held)
	keep := func(property string) {
		if _, given := patch[property]; !given && held[property] != nil && property != "table_name" {
			patch[property] = held[property]
		}
	}
	keep("transform")
	eachPlain(func(_ string, p schema.Property) { keep(p.Name) })
	return err
}

func (c *call) listTopics(ctx context.Context) error {
	list, err := c.known(ctx, "")
	if err != nil {
		return err
	}
	names := make([]string, len(list))
	for i, t := range list {
		names[i] = t.Name
	}
	return c.page(names)
}

// describeTopics describes all if it is given none.
func (c *call) describeTopics(ctx context.Context) error {
	names, filter := c.params.texts("topics"), ""
	if len(names) == 1 {
		filter = names[0]
	}
	if err := c.params.done(); err != nil {
		return err
	}
	list, err := c.known(ctx, filter)
	objects, objectsErr := c.described(ctx, filter)
	defaults, defaultsErr := schema.Decode(kind.TopicKind, `{"mqtt_topic":"t","downgrade_qos":true}`) // as plain MQTT has it
	if err = cmp.Or(err, objectsErr, defaultsErr); err != nil {
		return err
	}
	infos, specs, every := map[string]*pb.TopicInfo{}, map[string]kind.Spec{}, len(names) == 0
	for _, t := range list {
		if infos[t.Name] = t; every {
			names = append(names, t.Name)
		}
	}
	for _, o := range objects {
		specs[o.Path] = o.Spec
	}
	data, described := []map[string]any{}, map[string]bool{}
	for _, name := range names {
		t := infos[name]
		if t == nil {
			return missingTopic(name)
		} else if described[name] { // or a short request could ask for a huge answer
			continue
		}
		described[name] = true
		spec, ok := specs[t.Object].(*kind.Topic)
		if !ok {
			spec = defaults.(*kind.Topic)
		}
		own := *spec
		own.MQTTTopic = name
		data = append(data, map[string]any{
			"name": name, "creationTime": timeOf(t.Created), "lastMessageTime": timeOf(t.LastMessage), "messageCount": t.Messages,
			"subscriberList": append([]string{}, t.Subscribers...), "persistence": c.persistence(own),
		})
	}
	c.Result["data"] = data
	return nil
}

// described gives the objects that have the settings of one topic, or for "" of all.
func (c *call) described(ctx context.Context, name string) ([]*model.Object, error) {
	if name == "" {
		return c.objects(ctx)
	}
	o, _, err := c.settingsOf(ctx, name)
	if o == nil {
		return nil, err
	}
	return []*model.Object{o}, nil
}

func timeOf(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}

func missingTopic(name string) error {
	return model.Refuse(model.ErrNotFound, "there is no topic %.200q", name)
}

func (c *call) deleteTopic(ctx context.Context) error {
	name, preserve, force := c.topicName(), c.params.choice("preserve", "data", "table", "nothing"), c.force()
	if err := c.params.done(); err != nil {
		return err
	}
	o, own, err := c.settingsOf(ctx, name)
	if err != nil {
		return err
	} else if own {
		gone := removal(o.Path)
		gone.Force = force || preserve != "data"
		err = c.change(ctx, gone)
	} else if published, infoErr := c.info(ctx, name); published == nil {
		err = cmp.Or(infoErr, missingTopic(name))
	}
	if err == nil && preserve != "data" {
		_, err = c.topicService().PurgeTopic(ctx, &pb.PurgeTopicRequest{Broker: c.broker.Path, Topic: name})
	}
	return err
}
