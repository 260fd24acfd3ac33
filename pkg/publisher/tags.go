package publisher

import (
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/sink/template"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Selection is a publisher's tags, by path.
type Selection map[string]kind.Tag

// Select indexes a publisher's tags.
func Select(spec *kind.Publisher) Selection {
	s := make(Selection, len(spec.Tags))
	for _, tag := range spec.Tags {
		s[tag.Path] = tag
	}
	return s
}

// Find gives the nearest tag at or above an item, and whether the item is published. With no tags, all are.
func (s Selection) Find(path string) (kind.Tag, bool) {
	for ; len(s) > 0 && len(path) > 1; path = model.Dir(path) {
		if tag, ok := s[path]; ok {
			return tag, true
		}
	}
	return kind.Tag{}, len(s) == 0
}

// format turns a publisher's settings into what its encoder needs. It serves one goroutine.
type format struct {
	*payload.Encoder
	spec  *kind.Publisher
	tags  Selection
	route payload.Route
}

func newFormat(spec *kind.Publisher) (f *format, err error) {
	f, topic := &format{spec: spec, tags: Select(spec)}, ""
	if spec.TopicPerTag {
		topic = "{path}"
	}
	if f.route, err = payload.NewRoute(spec.Sink, topic, ""); err == nil {
		f.Encoder, err = payload.New(spec.Payload, f.route.Target)
	}
	return f, err
}

// describe gives nil for an item that is not selected.
func (f *format) describe(definition *nodev1.Item, source string) *payload.Item {
	path := definition.Path
	tag, selected := f.tags.Find(path)
	if !selected {
		return nil
	}
	item := payload.Describe(definition)
	f.route.Address(item, source, f.Batched())
	if tag.ID != "" {
		item.ID = tag.ID + path[len(tag.Path):]
	}
	if tag.ID != "" && f.spec.TopicPerTag {
		topic, _ := f.topicOf(tag, path != tag.Path) // Check has parsed it
		item.Topic = topic.Expand(path, tag.Path)
	}
	return item
}

// topicOf gives the topic that a tag's id names, or that of the items below it, for which the tag stands as the source.
func (f *format) topicOf(tag kind.Tag, below bool) (template.Template, error) {
	text, _, _ := strings.Cut(tag.ID, "|")
	if err := f.route.Syntax.Check(text); err != nil {
		return template.Template{}, err
	}
	level := "."
	if f.route.MQTT {
		level = "/"
	}
	if text = strings.NewReplacer("{", "{{", "}", "}}").Replace(text); below {
		text += level + "{relative}"
	}
	return template.Parse(text, f.route.Syntax)
}
