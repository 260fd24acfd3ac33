//go:build unix

package client_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"penstock/pkg/cli"
	"penstock/pkg/client"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	pb "penstock/proto/penstock/v1"
)

// scan is one point of each of some items.
type scan struct {
	names  []string
	points vqt.Batch
}

func newScan(items int, value func(i int) vqt.Value) (s scan) {
	for i := range items {
		s.names = append(s.names, fmt.Sprintf("site1/line3/pump%d/pressure", i))
		s.points.Append(vqt.Point{Item: uint64(i), Value: value(i), Time: 1772352000e9})
	}
	return s
}

func (s scan) rows() *pb.PushRequest {
	req := &pb.PushRequest{}
	for i, name := range s.names {
		req.Points = append(req.Points, wire.ToPoint(name, s.points.At(i)))
	}
	return req
}

func (s scan) text(header string, appendRow func([]byte, string, vqt.Point) []byte) []byte {
	text := []byte(header)
	for i, name := range s.names {
		text = append(bytes.TrimSuffix(appendRow(text, name, s.points.At(i)), []byte("\n")), '\n')
	}
	return text
}

func succeed(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkCalls times each way to push and read, against a node in this process that has no stores.
func BenchmarkCalls(b *testing.B) {
	to, err := client.LoadContext(os.Getenv("PENSTOCK_CONTEXT"))
	succeed(b, err)
	c, err := client.Dial(to)
	succeed(b, err)
	defer c.Close()
	defer http.DefaultClient.CloseIdleConnections()
	ctl := func(args ...string) error {
		cmd := cli.NewCommand()
		cmd.SetArgs(args)
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		return cmd.ExecuteContext(b.Context())
	}
	succeed(b, ctl("set", "/System/Core", "archive=none"))
	service := pb.NewPointServiceClient(c.Conn())

	stream := func(b *testing.B, req *pb.PushRequest, names []string) {
		s := client.NewStream(b.Context(), c.Conn(), client.StreamOptions{})
		_, _ = s.Send(&pb.PushRequest{Columns: &pb.Columns{Names: names}}) // Close tells of any failure
		for range b.N {
			_, _ = s.Send(req)
		}
		succeed(b, s.Close())
	}
	post := func(b *testing.B, body []byte) {
		for b.Loop() {
			req, err := http.NewRequestWithContext(b.Context(), http.MethodPost, "http://"+os.Getenv("PENSTOCK_HTTP")+"/api/push", bytes.NewReader(body))
			succeed(b, err)
			req.SetBasicAuth("", to.Token)
			resp, err := http.DefaultClient.Do(req)
			succeed(b, err)
			answer, _ := io.ReadAll(resp.Body)
			if resp.Body.Close(); resp.StatusCode != http.StatusOK {
				b.Fatalf("%s", answer)
			}
		}
	}
	ways := []struct {
		name string
		run  func(*testing.B, scan)
	}{
		{"columns", func(b *testing.B, s scan) { stream(b, &pb.PushRequest{Columns: wire.Encode(&s.points, nil)}, s.names) }},
		{"rows", func(b *testing.B, s scan) { stream(b, s.rows(), nil) }},
		{"unary", func(b *testing.B, s scan) {
			for req := (&pb.PushRequest{Columns: wire.Encode(&s.points, s.names)}); b.Loop(); {
				_, err := service.Push(b.Context(), req)
				succeed(b, err)
			}
		}},
		{"json", func(b *testing.B, s scan) { post(b, s.text("", pointfile.AppendJSON)) }},
		{"csv", func(b *testing.B, s scan) { post(b, s.text(pointfile.CSVHeader, pointfile.AppendCSV)) }},
		{"tail", func(b *testing.B, s scan) {
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			points, err := c.Tail(ctx, "site1")
			succeed(b, err)
			pushes, req, seen := client.NewStream(ctx, c.Conn(), client.StreamOptions{}), &pb.PushRequest{Columns: wire.Encode(&s.points, nil)}, 0
			_, _ = pushes.Send(&pb.PushRequest{Columns: wire.Encode(&s.points, s.names)})
			for _, err := range points {
				if succeed(b, err); seen+1 == b.N*len(s.names) {
					break
				} else if seen++; seen%len(s.names) == 0 {
					_, _ = pushes.Send(req)
				}
			}
			succeed(b, pushes.Close())
		}},
		{"read", func(b *testing.B, s scan) {
			for b.Loop() {
				_, err := c.Read(b.Context(), s.names[0])
				succeed(b, err)
			}
		}},
	}
	float := func(i int) vqt.Value { return vqt.FloatValue(float64(i*7919%100_000) / 100) }
	for _, load := range []struct {
		name  string
		items int
		value func(int) vqt.Value
		skips []string
	}{
		{"1", 1, float, nil},
		{"1000", 1000, float, []string{"read"}},
		{"strings", 1000, func(i int) vqt.Value { return vqt.StringValue(fmt.Sprintf("batch %d is being mixed", i)) }, []string{"read"}},
		{"arrays", 100, func(i int) vqt.Value {
			var elements []vqt.Value
			for n := range 100 {
				elements = append(elements, float(i+n))
			}
			array, _ := vqt.ArrayValue(vqt.Float64, elements)
			return array
		}, []string{"read"}},
		{"100000", 100_000, float, []string{"read", "tail"}}, // of which a tail would skip some
	} {
		s := newScan(load.items, load.value)
		b.Run(load.name, func(b *testing.B) {
			_, err := service.Push(b.Context(), s.rows())
			succeed(b, err)
			for tick := time.Tick(100 * time.Millisecond); ctl("get", "/System/Core/"+s.names[load.items-1]) != nil; {
				<-tick // the master lists new items in the background
			}
			for _, way := range ways {
				if !slices.Contains(load.skips, way.name) {
					b.Run(way.name, func(b *testing.B) {
						before := cpuTime()
						way.run(b, s)
						b.ReportMetric(float64(b.Elapsed())/float64(b.N*load.items), "ns/point")
						b.ReportMetric(float64(cpuTime()-before)/float64(b.N*load.items), "cpu-ns/point")
					})
				}
			}
		})
	}
}

func cpuTime() int64 {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return used.Utime.Nano() + used.Stime.Nano()
}
