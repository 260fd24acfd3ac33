package kafka

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"penstock/pkg/input"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
)

func TestCondition(t *testing.T) {
	m := &input.Message{Key: []byte("k"), Partition: 2, Offset: 7, Time: 1500e6, Headers: []sink.Header{{Key: "last", Value: []byte("yes")}}}
	var points vqt.Batch
	points.Append(vqt.Point{Value: vqt.IntValue(5)})
	for _, c := range []struct{ source, text, want string }{
		{`value > 4`, "5", "true"},
		{`value > 5 -- a limit`, "5", "false"},
		{`value.state == "done"`, `{"state": "done"}`, "true"},
		{`text:find("^5")`, "5", "true"},
		{`key == "k" and count == 3 and partition == 2 and offset == 7 and time == 1500 and headers.last == "yes"`, "5", "true"},
		{"local twice = value * 2\nreturn twice == 10", "5", "true"},
		{`local nothing`, "5", "false"},
		{"\nvalue.a.b", "5", "condition:2:"},
		{`io.open("x")`, "5", "condition:1:"},
		{`while true do end`, "5", "time"},
	} {
		condition, err := newCondition(c.source, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		met, err := condition.test(t.Context(), m, []byte(c.text), &points, 3)
		if got := fmt.Sprint(met, err); !strings.Contains(got, c.want) || err != nil && c.want == "false" {
			t.Errorf("%s: got %s, want %s", c.source, got, c.want)
		}
		condition.close()
	}
}
