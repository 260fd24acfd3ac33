package action

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

// The methods of a step.
const (
	jsonToFields = "jsonToTableFields"
	fieldsToJSON = "tableFieldsToJson"
	luaScript    = "lua"
)

func (c *call) transformPath() string {
	name := c.params.required("transformName")
	if len(name) > maxName || alike(name, jsonToFields) || alike(name, fieldsToJSON) {
		c.params.fail("transformName", "it may have %d bytes at most, and may not be that of a method", maxName)
	}
	return c.pathOf(transforms, name)
}

func (c *call) createTransform(ctx context.Context) error {
	return c.writeTransform(ctx, pb.Operation_OPERATION_CREATE)
}

func (c *call) alterTransform(ctx context.Context) error {
	return c.writeTransform(ctx, pb.Operation_OPERATION_SET)
}

func (c *call) writeTransform(ctx context.Context, operation pb.Operation) error {
	path, steps := c.transformPath(), []properties{}
	for _, p := range c.params.objects("transformActions") {
		steps = append(steps, step(p))
	}
	if err := c.params.done(); err != nil {
		return err
	}
	return c.change(ctx, edit(operation, kind.TransformKind, path, properties{"steps": steps}))
}

// step ignores what it does not know, such as the length of a field.
func step(p *params) properties {
	method := "transformActionName"
	if p.text(method) == "" {
		method = "transformStepMethod"
	}
	p.required(method)
	inputs, outputs, own := p.texts("inputFields"), p.texts("outputFields"), p.object("transformParams")
	if own.members == nil {
		own = p
	}
	var mapped []properties
	switch p.choice(method, jsonToFields, fieldsToJSON, luaScript) {
	case jsonToFields:
		for _, f := range own.objects("mapOfPropertiesToFields") {
			mapped = append(mapped, properties{"path": f.required("propertyPath"), "name": cmp.Or(f.text("name"), f.text("fieldName")), "type": fieldType(f)})
		}
		if len(inputs) > 1 || len(mapped) == 0 {
			p.fail(method, "%s takes one of inputFields, and needs mapOfPropertiesToFields", jsonToFields)
		}
		return properties{"json_to_table_fields": properties{"input": append(inputs, kind.SourcePayload)[0], "fields": mapped}}
	case fieldsToJSON:
		for _, f := range own.objects("mapOfFieldsToProperties") {
			mapped = append(mapped, properties{"path": f.required("propertyPath"), "field": f.required("fieldName")})
		}
		if len(mapped) == 0 {
			for _, name := range inputs {
				mapped = append(mapped, properties{"path": `["` + name + `"]`, "field": name})
			}
		}
		if len(outputs) != 1 || len(mapped) == 0 {
			p.fail(method, "%s takes one of outputFields, and needs mapOfFieldsToProperties or inputFields", fieldsToJSON)
		}
		return properties{"table_fields_to_json": properties{"output": append(outputs, "")[0], "properties": mapped}}
	}
	return properties{"lua": properties{"script": own.required("script")}}
}

// fieldType takes ours, and those of SQL.
func fieldType(f *params) string {
	written := strings.ToLower(cmp.Or(f.text("type"), "json"))
	for ours, others := range map[string]string{
		"json": "variant", "string": "char varchar lvarchar date time binary varbinary lvarbinary", "number": "numeric decimal money real float double",
		"integer": "tinyint smallint int bigint", "boolean": "bit bool", "timestamp": "",
	} {
		if written == ours || slices.Contains(strings.Fields(others), written) {
			return ours
		}
	}
	f.fail("type", "%.64q is no type such as VARCHAR, DOUBLE, BIGINT, BIT, TIMESTAMP or JSON", written)
	return ""
}

func (c *call) deleteTransform(ctx context.Context) error {
	path := c.transformPath()
	objects, err := c.objects(ctx)
	if err = cmp.Or(c.params.done(), err); err != nil {
		return err
	} else if !slices.ContainsFunc(objects, func(o *model.Object) bool { return o.Path == path && o.Kind == kind.TransformKind }) {
		return model.Refuse(model.ErrNotFound, "there is no transform %q", model.Base(path))
	}
	return c.change(ctx, removal(path))
}
