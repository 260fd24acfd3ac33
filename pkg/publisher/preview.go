package publisher

import (
	"context"
	"math"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/push"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Schema gives the Avro schema of a publisher's messages.
func Schema(publisher *model.Object) (schema string, err error) {
	f, err := newFormat(publisher.Spec.(*kind.Publisher))
	if err == nil {
		schema, _, err = f.Schema()
	}
	if err != nil {
		return "", model.Invalid("%s: %v", publisher.Path, err)
	}
	return schema, nil
}

// Preview gives the message for an item's current value. Any node can make it, since it needs no secret.
func Preview(ctx context.Context, router *push.Router, publisher *model.Object, path string) (*api.PreviewResponse, error) {
	spec, tree := *publisher.Spec.(*kind.Publisher), router.Model.Tree()
	owner := tree.Owner(path)
	if owner == nil {
		return nil, tree.Missing(path)
	}
	current, err := currentValues(ctx, router, owner, &nodev1.CurrentRequest{Items: &nodev1.CurrentRequest_Path{Path: path}})
	if err != nil {
		return nil, err
	} else if len(current) == 0 {
		return nil, model.Refuse(model.ErrNotFound, "%s is not an item that has a value", path)
	}
	m, err := preview(ctx, &spec, current[0], owner.Path)
	if err != nil {
		return nil, err
	}
	answer := &api.PreviewResponse{Topic: m.Topic, Key: string(m.Key), Payload: m.Payload}
	if spec.Format == kind.FormatKuraProtobuf {
		spec.Format = kind.FormatKuraJSON
	} else {
		spec.Encoding, spec.Subject = kind.EncodingJSON, ""
	}
	if readable, err := preview(ctx, &spec, current[0], owner.Path); err == nil && !slices.Equal(readable.Payload, m.Payload) {
		answer.Json = string(readable.Payload)
	}
	return answer, nil
}

func preview(ctx context.Context, spec *kind.Publisher, s *sample, source string) (m sink.Message, err error) {
	f, err := newFormat(spec)
	if err != nil {
		return m, err
	}
	path, points := s.definition.Path, &vqt.Batch{}
	items := []*payload.Item{f.describe(s.definition, source)}
	if items[0] == nil {
		return m, model.Invalid("%s is not among the publisher's tags, so its points are filtered", path)
	}
	points.Append(s.original)
	points = newOverride(spec.BadQuality, lastValues{}).apply(points, items, math.MinInt64)
	out, err := f.Encode(ctx, payload.Request{Points: points, Items: items, Registry: payload.Unasked{}})
	switch {
	case err != nil:
		return m, err
	case len(out.Rejected) > 0:
		return m, model.Invalid("the value of %s would be set aside: %s", path, out.Rejected[0].Reason)
	case len(out.Messages) == 0:
		return m, model.Invalid("the value of %s would be filtered, by bad_quality or kura", path)
	}
	return out.Messages[0], nil
}
