package client_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/client"
	"penstock/pkg/wire/wiretest"
	penstockv1 "penstock/proto/penstock/v1"
)

func dial(t *testing.T, to client.Context) *client.Client {
	t.Helper()
	c, err := client.Dial(to)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestValuesReadBackAsPushed(t *testing.T) {
	c := dial(t, new(wiretest.Node).Start(t))
	at := time.Unix(1700000000, 1).UTC()
	for _, value := range []any{
		nil, true, int8(-1), int16(2), int32(3), int64(math.MinInt64), uint8(4), uint16(5), uint32(6), uint64(math.MaxUint64),
		float32(0.1), math.Inf(1), "text", []byte{0xff}, at,
		[]bool{true}, []int16{1, -2}, []float32{0.5}, []string{"a", ""}, [][]byte{{1}}, []time.Time{at},
	} {
		want := client.Point{Item: "a", Value: value, Quality: client.Uncertain, Time: at}
		if err := c.Push(t.Context(), want); err != nil {
			t.Fatal(err)
		}
		if got, err := c.Read(t.Context(), "a"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, %v; want %#v", got, err, want)
		}
	}
}

func TestBadPointSendsNothing(t *testing.T) {
	var node wiretest.Node
	c := dial(t, node.Start(t))
	for cause, p := range map[string]client.Point{
		"empty":             {},
		"cannot be of type": {Item: "a", Value: struct{}{}},
		"cannot hold":       {Item: "a", Value: [][]int{{1}}},
		"not UTF-8":         {Item: "a", Value: "\xff"},
		"outside the years": {Item: "a", Time: time.Unix(1<<40, 0)},
	} {
		if err := c.Push(t.Context(), client.Point{Item: "good"}, p); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
	if len(node.Stored()) > 0 {
		t.Errorf("stored %v", node.Stored())
	}
}

func TestCredentials(t *testing.T) {
	good, other := new(wiretest.Node).Start(t), new(wiretest.Node).Start(t)
	for code, to := range map[codes.Code]client.Context{
		codes.Unauthenticated: {Server: good.Server, CA: good.CA, Token: "wrong"},
		codes.Unavailable:     {Server: good.Server, CA: other.CA, Token: good.Token},
	} {
		if err := dial(t, to).Push(t.Context(), client.Point{Item: "a"}); status.Code(err) != code {
			t.Errorf("got %v, want %s", err, code)
		}
	}
	for _, to := range []client.Context{{CA: good.CA}, {Server: good.Server}} {
		if _, err := client.Dial(to); err == nil {
			t.Errorf("dialled %+v", to)
		}
	}
}

func TestLoadContext(t *testing.T) {
	file := filepath.Join(t.TempDir(), "admin.json")
	if _, err := client.LoadContext(file); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	for text, want := range map[string]client.Context{
		`{"server": "s", "ca": "c", "token": "t"}`: {Server: "s", CA: "c", Token: "t"},
		"\ufeff" + `{"server": "s"}`:               {Server: "s"},
		"server: s":                                {},
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := client.LoadContext(file); got.Server != want.Server || got.CA != want.CA || got.Token != want.Token || (err == nil) != (want.Server != "") {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestTailGoesOnAfterAGap(t *testing.T) {
	node := wiretest.Node{Tailed: []*penstockv1.TailResponse{
		{Points: []*penstockv1.Point{{Item: "a"}}},
		{Skipped: 3, Points: []*penstockv1.Point{{Item: "b"}}},
	}}
	points, err := dial(t, node.Start(t)).Tail(t.Context(), "/")
	if err != nil {
		t.Fatal(err)
	}
	var got []any
	for p, err := range points {
		if skipped, ok := errors.AsType[*client.SkippedError](err); ok {
			got = append(got, skipped.Points)
		} else if got = append(got, p.Item); err != nil || p.Item == "b" {
			break
		}
	}
	if !reflect.DeepEqual(got, []any{"a", uint64(3), "b"}) {
		t.Errorf("got %v", got)
	}
}
