package model_test

import (
	"fmt"
	"strings"
	"testing"

	"penstock/pkg/model"
)

func kafkaInput(topic, properties string) string {
	return fmt.Sprintf(`{"bootstrap_servers":"k","topic":%q,%s}`, topic, properties)
}

func TestWhichWritesAreProduced(t *testing.T) {
	const input = plant + "/In"
	for _, c := range []struct{ properties, path, want string }{
		{`"value_type":"json"`, input + "/t", "produced"},
		{`"value_type":"json"`, input + "/t/a/b", "produced"},
		{`"value_type":"json"`, input + "/tt", "plain"},
		{`"value_type":"int","item":"v"`, input + "/v/child", "plain"},
		{`"value_type":"int","item":"{key}"`, input + "/k", "produced"},
		{`"value_type":"int","item":"{key}"`, input + "/k/child", "plain"},
		{`"item":"` + plant + `/{topic}/{key}"`, plant + "/t/k/member", "produced"},
		{`"item":"` + plant + `/{topic}/{key}"`, plant + "/t", "plain"},
		{`"item":"` + plant + `/{key}"`, plant + "/k", "plain"},
		{`"item":"` + master + `/Outside"`, master + "/Outside", "plain"},
		{`"item":"line {key}"`, input + "/line 1", "plain"},
		{`"item":"{key}/v","value_type":"int","read_only":true`, input + "/k/v", "read_only"},
		{`"value_type":"avro"`, input + "/t/a", "no record of its value_type"},
		{`"format":"isa95"`, input + "/t/a", "no record of its format"},
		{`"item":"{key}","key_type":"bytes"`, input + "/ff", "no key of its key_type"},
	} {
		s := newSite(t)
		s.do(change(put(input, "KafkaInput", kafkaInput("t", c.properties))))
		inputs, err := model.Producers(s.AllTags(), c.path)
		if got := fmt.Sprint([]string{"plain", "produced"}[len(inputs)], err); !strings.Contains(got, c.want) || err != nil && c.want == "plain" {
			t.Errorf("%s, a write to %s: got %s, want %s", c.properties, c.path, got, c.want)
		}
	}
}

func TestAWriteIsProducedOnceForEachTopic(t *testing.T) {
	const item = `"item":"` + plant + `/Tags/v"`
	s := newSite(t)
	s.do(change(
		put(master+"/Member", "KafkaInput", kafkaInput("t", item)), put(plant+"/Member", "KafkaInput", kafkaInput("t", item)),
		put(plant+"/Second", "KafkaInput", kafkaInput("u", item)), put(plant+"/Wider", "KafkaInput", kafkaInput("w", `"item":"`+plant+`/Tags"`)),
	))
	inputs, err := model.Producers(s.AllTags(), plant+"/Tags/v")
	equal(t, err, nil)
	equal(t, inputs, []uint64{s.id(master + "/Member"), s.id(plant + "/Second")})
	s.refuses(change(set(plant, sets("echo", plant+"/Second"))), model.ErrInvalid, "there is no store")
}
