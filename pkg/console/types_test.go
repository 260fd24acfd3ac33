package console_test

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// has looks for a field in a message, and in those that it holds directly.
func has(message protoreflect.MessageDescriptor, name protoreflect.Name) bool {
	fields := message.Fields()
	for i := range fields.Len() {
		if f := fields.Get(i); f.Name() == name || f.Message() != nil && f.Message().Fields().ByName(name) != nil {
			return true
		}
	}
	return false
}

// tsc holds the pages to types.d.ts, and this holds that file to the API.
func TestThePagesReadOnlyFieldsThatTheAPIHas(t *testing.T) {
	file, err := os.ReadFile("web/lib/types.d.ts")
	if err != nil {
		t.Fatal(err)
	}
	messages, rest, _ := strings.Cut(string(file), "interface Answers")
	renamed := map[string]string{"Entry": "ExploreEntry", "ModelObject": "Object", "Trial": "TryScriptResponse"}
	declared := map[string]string{}
	for _, text := range strings.Split(messages, "interface ")[1:] {
		name, fields, _ := strings.Cut(text, " ")
		declared[cmp.Or(renamed[name], name)] = fields
	}
	for _, answer := range regexp.MustCompile(`'(\w+)/(\w+)': (.*)`).FindAllStringSubmatch(rest, -1) {
		declared[answer[1]+"."+answer[2]] = answer[3]
	}
	if declared["Point"] == "" || declared["PointService.Read"] == "" {
		t.Fatalf("the file was misread as %v", declared)
	}
	for name, fields := range declared {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName("penstock.v1." + name))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if method, ok := found.(protoreflect.MethodDescriptor); ok {
			found = method.Output()
		}
		for _, field := range regexp.MustCompile(`(\w+)\??:`).FindAllStringSubmatch(fields, -1) {
			if !has(found.(protoreflect.MessageDescriptor), protoreflect.Name(field[1])) {
				t.Errorf("%s has no field %s", name, field[1])
			}
		}
	}
}
