package action

import (
	"cmp"
	"context"
	"encoding/json"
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

func topicNamed(objects []*model.Object, name string) *model.Object {
	for _, o := range objects {
		if spec, ok := o.Spec.(*kind.Topic); ok && spec.MQTTTopic == name {
			return o
		}
	}
	return nil
}

func (c *call) topicName() string {
	name := c.params.required("topic")
	if err := kind.CheckFilter(name); err != nil {
		c.params.fail("topic", "%v", err)
	}
	return name
}

func (c *call) configureTopic(ctx context.Context) error {
	name, intent := c.topicName(), c.intent()
	patch := c.settings(name)
	if err := c.params.done(); err != nil {
		return err
	}
	objects, err := c.objects(ctx)
	if err != nil {
		return err
	}
	o := topicNamed(objects, name)
	var published *pb.TopicInfo
	if o == nil && intent != "upsert" {
		published, err = c.info(ctx, name)
	}
	if err = cmp.Or(err, checkIntent(intent, "topic", name, o != nil || published != nil)); err != nil {
		return err
	}
	if o != nil {
		return c.reconfigure(ctx, o, patch)
	}
	path := c.topicPath(name, objects)
	if err := inherit(patch, objects, name); err != nil {
		return err
	}
	for property, value := range map[string]string{"database_name": c.session.database, "owner_name": c.session.owner} {
		if value != "" && patch[property] == nil {
			patch[property] = value
		}
	}
	err = c.change(ctx, edit(pb.Operation_OPERATION_CREATE, kind.TopicKind, path, patch))
	if status.Code(err) == codes.AlreadyExists && intent != "insert" { // another request has just created it
		return c.update(ctx, path, patch)
	}
	return err
}

// reconfigure calls off a removal, and warns of the backlog that goes with a forward.
func (c *call) reconfigure(ctx context.Context, o *model.Object, patch properties) error {
	var edits []*pb.Edit
	if o.Removing {
		c.warn("the topic was still passing on its backlog before it went, so it stays, with the settings that it had")
		edits = append(edits, &pb.Edit{Operation: pb.Operation_OPERATION_PUT, Path: o.Path, Properties: o.Properties})
	}
	routes := func() []*pb.TopicRoute {
		info, _ := c.info(ctx, o.Spec.(*kind.Topic).MQTTTopic) // a broker that is out of reach can be configured too
		return info.GetRoutes()
	}
	var before []*pb.TopicRoute
	if o.Spec.(*kind.Topic).Active() {
		before = routes()
	}
	if err := c.update(ctx, o.Path, patch, edits...); err != nil || !slices.ContainsFunc(before, func(r *pb.TopicRoute) bool { return r.Queued > 0 }) {
		return err
	}
	after := routes()
	for _, old := range before { // with as many as before, each has passed its backlog to its successor
		if old.Queued > 0 && len(after) < len(before) && !slices.ContainsFunc(after, func(r *pb.TopicRoute) bool { return r.Name == old.Name }) {
			c.warn("the %s has ended, and what it had queued (%d) is not passed on there", old.Name, old.Queued)
		}
	}
	return nil
}

// inherit gives a new object the settings that its topic has had from a filter, since what a request leaves out keeps its value.
func inherit(patch properties, objects []*model.Object, name string) error {
	i := slices.IndexFunc(objects, func(o *model.Object) bool {
		spec, ok := o.Spec.(*kind.Topic)
		return ok && filter.Match(spec.MQTTTopic, name)
	})
	if i < 0 || strings.ContainsAny(name, "+#") {
		return nil
	}
	var held map[string]json.RawMessage
	err := json.Unmarshal([]byte(objects[i].Properties), &held)
	keep := func(property string) {
		if _, given := patch[property]; !given && held[property] != nil && property != "table_name" {
			patch[property] = held[property]
		}
	}
	keep("transform")
	eachPlain(func(_ string, p schema.Property) { keep(p.Name) })
	return err
}

// update applies a patch, after other edits.
func (c *call) update(ctx context.Context, path string, patch properties, edits ...*pb.Edit) error {
	if _, given := patch["metadata"]; given { // which a patch alone would merge
		edits = append(edits, edit(pb.Operation_OPERATION_SET, "", path, properties{"metadata": nil}))
	}
	return c.change(ctx, append(edits, edit(pb.Operation_OPERATION_SET, "", path, patch))...)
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
	objects, objectsErr := c.objects(ctx)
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
	name, preserve := c.topicName(), c.params.choice("preserve", "data", "table", "nothing")
	if err := c.params.done(); err != nil {
		return err
	}
	objects, err := c.objects(ctx)
	if err != nil {
		return err
	}
	if o := topicNamed(objects, name); o != nil {
		gone := removal(o.Path)
		gone.Force = preserve != "data"
		err = c.change(ctx, gone)
	} else if published, infoErr := c.info(ctx, name); published == nil {
		err = cmp.Or(infoErr, missingTopic(name))
	}
	if err == nil && preserve != "data" {
		_, err = c.topicService().PurgeTopic(ctx, &pb.PurgeTopicRequest{Broker: c.broker.Path, Topic: name})
	}
	return err
}
