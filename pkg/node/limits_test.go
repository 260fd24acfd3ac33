package node_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/client"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	pb "penstock/proto/penstock/v1"
)

// logSizes logs the length of each string or array.
const logSizes = `
local iter = ...
for saf_id, _, v in iter() do
  print(#v)
  iter:ack(saf_id)
end`

const ackAll = `
local iter, last = ..., nil
for saf_id in iter() do last = saf_id end
if last then iter:ack(last) end`

func pushRequest(s *site, req *pb.PushRequest) error {
	_, err := pb.NewPointServiceClient(s.client(line).Conn()).Push(s.t.Context(), req)
	return err
}

func expectRefusal(s *site, err error, code codes.Code, limit string) {
	s.t.Helper()
	expect(s, "the code", status.Code(err), code)
	s.contains(fmt.Sprint(err), limit)
}

func TestTheLimitOfAValue(t *testing.T) {
	s := newSite(t, logSizes)
	const limit = "the limit is 8 MiB"
	c, ctx := s.client(line), t.Context()
	// Each way sends a small point and then a large one.
	for _, push := range []func(text string) error{
		func(text string) error {
			return pushRequest(s, &pb.PushRequest{Points: []*pb.Point{
				{Item: "a", Value: &pb.Point_StringValue{StringValue: "x"}}, {Item: "a", Value: &pb.Point_StringValue{StringValue: text}},
			}})
		},
		func(text string) error { // for another owner, so that it is forwarded
			_, err := pb.NewPointServiceClient(s.client(master).Conn()).Push(ctx, &pb.PushRequest{Under: line, Columns: &pb.Columns{
				Names: []string{"a"}, Items: []uint32{0, 0}, Values: &pb.Values{Types: []pb.Type{pb.Type_TYPE_BYTES}, Blobs: [][]byte{{1}, []byte(text)}},
			}})
			return err
		},
		func(text string) error {
			return c.Push(ctx, client.Point{Item: "a", Value: "x"}, client.Point{Item: "a", Value: text})
		},
		func(text string) error {
			if _, failure := s.try(s.at(line), "push", s.file("time,a\n1772352000,x\n1772352001,"+text)); failure != "" {
				return fmt.Errorf("ctl: %s", failure)
			}
			return nil
		},
	} {
		s.contains(fmt.Sprint(push(strings.Repeat("x", vqt.MaxValueSize+1))), limit)
		s.check(push(strings.Repeat("x", vqt.MaxValueSize)))
	}
	s.contains(fmt.Sprint(c.Push(ctx, client.Point{Item: "a", Value: make([]int8, vqt.MaxValueSize/8+1)})), limit)
	s.check(c.Push(ctx, client.Point{Item: "a", Value: make([]int8, vqt.MaxValueSize/8)}))
	s.awaitPrinted(buffer, append(slices.Repeat([]string{"1", "8388608"}, 4), "1048576")...)
	s.awaitLedger(buffer, delivered(9))
}

func TestTheLimitOfAScriptsValue(t *testing.T) {
	s := newSite(t, `local iter = ...
		for saf_id, _, v in iter() do
			if type(v) == "string" then
				print(#v)
			else
				local _, fault = pcall(syslib.setvalue, syslib.getselfpath() .. "/big", ("x"):rep(v))
				if tostring(fault):find("limit of 8 MiB") then print("refused") end
			end
			iter:ack(saf_id)
		end`)
	s.push(line, vqt.MaxValueSize, vqt.MaxValueSize+1)
	s.awaitPrinted(buffer, "refused")
	s.awaitLedger(buffer, delivered(2))
	p, err := s.client(line).Read(t.Context(), buffer+"/big")
	s.check(err)
	expect(s, "the value's size", len(fmt.Sprint(p.Value)), vqt.MaxValueSize)
}

func TestTheLimitsOfARequest(t *testing.T) {
	s := newSite(t, ackAll)
	columns := func(count int, values *pb.Values) *pb.PushRequest {
		return &pb.PushRequest{Columns: &pb.Columns{Names: []string{"a"}, Items: make([]uint32, count), Values: values}}
	}
	nulls := &pb.Values{Types: []pb.Type{pb.Type_TYPE_NULL}}
	expectRefusal(s, pushRequest(s, columns(wire.MaxPoints+1, nulls)), codes.InvalidArgument, "the limit is 1048576")
	expectRefusal(s, pushRequest(s, &pb.PushRequest{Points: slices.Repeat([]*pb.Point{{Item: "a"}}, wire.MaxPoints+1)}), codes.InvalidArgument, "the limit is 1048576")
	expectRefusal(s, pushRequest(s, &pb.PushRequest{Points: slices.Repeat([]*pb.Point{{}}, 2*wire.MaxPoints+1)}), codes.Internal, "more than 2097152")
	s.check(pushRequest(s, columns(wire.MaxPoints, nulls)))

	blobs := &pb.Values{Types: []pb.Type{pb.Type_TYPE_BYTES}, Blobs: [][]byte{make([]byte, vqt.MaxValueSize), make([]byte, vqt.MaxValueSize)}}
	full := columns(2, blobs)
	blobs.Blobs[1] = blobs.Blobs[1][proto.Size(full)-client.MaxRequestSize-1:]
	expectRefusal(s, pushRequest(s, full), codes.ResourceExhausted, "16777216")
	blobs.Blobs[1] = blobs.Blobs[1][1:]
	s.check(pushRequest(s, full))

	named := columns(1, nulls)
	named.Session, named.Batch = strings.Repeat("s", 201), 1
	expectRefusal(s, pushRequest(s, named), codes.InvalidArgument, "longer than 200 bytes")
	named.Session = named.Session[1:]
	s.check(pushRequest(s, named))
	s.awaitLedger(buffer, delivered(wire.MaxPoints+3))
}

func TestTheLimitOfARequestsArrays(t *testing.T) {
	s := newSite(t, "local iter = ...", "enabled=false")
	request := func(extra int) *pb.PushRequest {
		array := func(length int) *pb.Point {
			return &pb.Point{Item: "a", Value: &pb.Point_ArrayValue{ArrayValue: &pb.Values{Types: []pb.Type{pb.Type_TYPE_INT64}, Ints: make([]int64, length)}}}
		}
		return &pb.PushRequest{Points: append(slices.Repeat([]*pb.Point{array(1 << 20)}, wire.MaxData>>23), array(extra))}
	}
	expectRefusal(s, pushRequest(s, request(1)), codes.InvalidArgument, "the limit of 64 MiB")
	s.check(pushRequest(s, request(0)))
	s.awaitLedger(buffer, ledger{Accepted: 9, Queued: 9})
}

func TestTheLimitsOfAPath(t *testing.T) {
	s := newSite(t, ackAll)
	c := s.client(line)
	long := strings.Repeat("n", model.MaxPathBytes-len(line)-1)
	deep := "d" + strings.Repeat("/d", model.MaxPathDepth-len(model.Split(line))-1)
	for limit, names := range map[string][2]string{"longer than 1024 bytes": {long, long + "n"}, "more than 32 names deep": {deep, deep + "/d"}} {
		at, past := names[0], names[1]
		expectRefusal(s, c.Push(t.Context(), client.Point{Item: "first"}, client.Point{Item: past}), codes.InvalidArgument, limit)
		// The name comes only after the first request.
		s.refused(limit, "push", "--under", line, s.file("item,time,value\n"+strings.Repeat("first,1772352000,1\n", 10_000)+past+",1772352000,1"))
		s.refused(limit, "create", "Item", line+"/"+past)
		s.check(c.Push(t.Context(), client.Point{Item: at, Value: 7}))
		s.awaitValue(line+"/"+at, 7)
		await(s, "the master's knowing the item", "", func() string { _, failure := s.try("get", line+"/"+at); return failure })
	}
	s.refused("longer than 1024 bytes", "mv", line, line+"s")
	s.awaitLedger(buffer, delivered(2))
}

func TestAWideRowWhoseNamesExceedARequest(t *testing.T) {
	s := newSite(t, ackAll)
	const columns = 18_000
	var header strings.Builder
	for i := range columns {
		fmt.Fprintf(&header, ",%s%d", strings.Repeat("n", 950), i)
	}
	s.ctl(s.at(line), "push", s.file("time"+header.String()+"\n1772352000"+strings.Repeat(",1", columns)))
	s.awaitLedger(buffer, delivered(columns))
}

func TestTheLimitsOfAModelFile(t *testing.T) {
	s := newSite(t, ackAll)
	const large, first = plant + "/Large", "objects:\n- {path: " + plant + "/First, kind: Folder}\n"
	withScript := func(size int) string {
		const code = "for id in (...)() do print(1) ;(...):ack(id) end --"
		script := code + strings.Repeat("x", size-len(code)-len(`{"script":""}`))
		return s.file(first + "- {path: " + large + ", kind: Buffer, script: '" + script + "'}")
	}
	s.refused("the limit is 768KiB", "apply", "-f", withScript(model.MaxProperties+1))
	huge := s.file(first)
	s.check(os.Truncate(huge, model.MaxChange+1))
	s.refused("larger than 512MiB", "apply", "-f", huge)
	s.refused("does not exist", "get", plant+"/First")

	s.ctl("apply", "-f", withScript(model.MaxProperties))
	s.useStores(large)
	s.push(line, 1, 1)
	s.awaitPrinted(large, "1")
}

func TestTwoThousandConnectorsFit(t *testing.T) {
	s := newSite(t, ackAll)
	var text strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&text, "- {path: %s/c%d, kind: Connector, archive: cloud}\n", plant, i)
	}
	expect(s, "the number created", strings.Count(s.ctl("apply", "-f", s.file("objects:\n"+text.String())), "created Connector"), 2000)
	s.join(plant + "/c1999")
	s.push(plant+"/c1999", 1, 3)
	s.awaitLedger(buffer, delivered(3))
}

func TestTheLimitOfAnAttachment(t *testing.T) {
	s := newSite(t, ackAll)
	content := strings.Repeat("x", client.MaxAttachmentSize)
	s.ctl("attach", "add", line, s.file(content), "sheet")
	s.refused("may take 8MiB", "attach", "add", line, s.file(content+"y"), "sheet")
	expect(s, "its being whole", s.ctl(s.at(line), "attach", "get", line, "sheet") == content, true)
}
