package action

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/grpc"

	"penstock/pkg/broker"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

// The folders below a broker in which actions create objects.
const (
	topics      = "Topics"
	connections = "Connections"
	transforms  = "Transforms"
)

// maxName bounds the names of databases, owners, connections and transforms.
const maxName = 64

// properties is an object's, or a patch in which nil restores a default.
type properties = map[string]any

// pathOf gives the place of what a param names.
func (c *call) pathOf(folder, name string) string {
	return c.broker.Path + "/" + folder + "/" + model.Escape(name)
}

// topicPaths gives the places for a new Topic. The last is cut and hashed, for a name that no object could have or that another has.
func (c *call) topicPaths(name string) []string {
	const longest = 200
	plain := strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '_'
		}
		return r
	}, name)
	path, hashed := c.pathOf(topics, name), c.pathOf(topics, fmt.Sprintf("%.64s-%.8x", plain, sha256.Sum256([]byte(name))))
	if clean, _ := model.Clean(path); clean == path && len(name) <= longest {
		return []string{path, hashed}
	}
	return []string{hashed}
}

// sliceHasBroker reports whether this node has all of the broker's objects. If not, the master is asked.
func (c *call) sliceHasBroker() bool {
	return !c.outdated && model.Within(c.broker.Path, c.tree.ByID(c.node.Self).Path)
}

// objects lists the broker's objects but for items.
func (c *call) objects(ctx context.Context) (objects []*model.Object, err error) {
	if !c.sliceHasBroker() {
		return c.fetch(ctx, &pb.ListRequest{Path: c.broker.Path, Recursive: true})
	}
	for o := range c.node.Tree().Walk(c.broker.Path) {
		if o.Kind != kind.ItemKind {
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// settingsOf gives the object that has a topic's settings, or nil. Own says that it is the topic's, and not a filter's that covers it.
func (c *call) settingsOf(ctx context.Context, name string) (o *model.Object, own bool, err error) {
	if c.sliceHasBroker() {
		o = broker.TopicsOf(c.node.Tree(), c.broker).Find(name)
	} else if found, err := c.fetch(ctx, &pb.ListRequest{Path: c.broker.Path, MqttTopic: name}); err != nil {
		return nil, false, err
	} else if len(found) > 0 && found[0].Kind == kind.TopicKind {
		o = found[0]
	}
	return o, o != nil && o.Spec.(*kind.Topic).MQTTTopic == name, nil
}

func (c *call) fetch(ctx context.Context, req *pb.ListRequest) (objects []*model.Object, err error) {
	answers, err := all(pb.NewModelServiceClient(c.node.Conn(model.MasterID)).List(ctx, req))
	for _, answer := range answers {
		for _, listed := range answer.Objects {
			if k := kind.Name(listed.Kind); k != kind.ItemKind {
				o, err := model.NewObject(listed.Id, listed.Path, k, listed.Properties)
				if err != nil {
					return nil, err
				}
				o.Removing = listed.Removing
				objects = append(objects, o)
			}
		}
	}
	return objects, err
}

func all[M any](stream grpc.ServerStreamingClient[M], err error) (answers []*M, _ error) {
	for err == nil {
		var answer *M
		if answer, err = stream.Recv(); err == nil {
			answers = append(answers, answer)
		}
	}
	if errors.Is(err, io.EOF) {
		return answers, nil
	}
	return nil, err
}

func (c *call) listFolder(ctx context.Context, folder string, k kind.Name) error {
	objects, err := c.objects(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, o := range objects {
		if o.Kind == k && o.Path == c.pathOf(folder, o.Name()) {
			names = append(names, o.Name())
		}
	}
	return c.page(names)
}

func edit(operation pb.Operation, k kind.Name, path string, p properties) *pb.Edit {
	text, _ := json.Marshal(p) // it holds only what JSON gave
	return &pb.Edit{Operation: operation, Kind: string(k), Path: path, Properties: string(text)}
}

func removal(path string) *pb.Edit {
	return &pb.Edit{Operation: pb.Operation_OPERATION_REMOVE, Path: path}
}

// change applies all the edits or none, and returns once they are in effect.
func (c *call) change(ctx context.Context, edits ...*pb.Edit) error {
	stream, err := pb.NewModelServiceClient(c.node.Conn(model.MasterID)).Change(ctx)
	if err == nil {
		// Sending fails with EOF when the master has refused, and then receiving gives its cause.
		if err = stream.Send(&pb.ChangeRequest{Edits: edits}); err == nil || errors.Is(err, io.EOF) {
			err = stream.CloseSend()
		}
	}
	answers, err := all(stream, err)
	for _, answer := range answers {
		for _, note := range answer.Notes {
			c.Warnings = append(c.Warnings, strings.Replace(note, "With --force", `With "force": true`, 1))
		}
	}
	return err
}

func (c *call) intent() string {
	return c.params.choice("operationIntent", "upsert", "insert", "update")
}

func checkIntent(intent, what, name string, exists bool) error {
	switch {
	case intent == "insert" && exists:
		return model.Refuse(model.ErrExists, "cannot insert %s %.200s because it already exists", what, name)
	case intent == "update" && !exists:
		return model.Refuse(model.ErrNotFound, "cannot update %s %.200s because it does not exist", what, name)
	}
	return nil
}
