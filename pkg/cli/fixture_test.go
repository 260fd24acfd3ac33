package cli_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/cli"
	"penstock/pkg/client"
	"penstock/pkg/model"
	"penstock/pkg/program"
	"penstock/pkg/wire/wiretest"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// site is a fake node, with the real model behind it, and a folder of files.
type site struct {
	*testing.T
	node    wiretest.Node
	model   modelServer
	status  statusServer
	context client.Context
	dir     string
}

// newSite starts a site once the functions have set it up.
func newSite(t *testing.T, prepare ...func(*site)) *site {
	s := &site{T: t, dir: t.TempDir()}
	tree, _, err := model.Apply(model.Empty(), &nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{Address: "127.0.0.1:7420"}}})
	if err != nil {
		t.Fatal(err)
	}
	s.model.tree = tree
	for _, f := range prepare {
		f(s)
	}
	s.context = s.node.Start(t, func(server *grpc.Server) {
		penstockv1.RegisterModelServiceServer(server, &s.model)
		penstockv1.RegisterStatusServiceServer(server, &s.status)
	})
	text, err := json.Marshal(s.context)
	if err != nil {
		t.Fatal(err)
	}
	s.file("admin.json", string(text))
	return s
}

func (s *site) file(name, text string) string {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
	return path
}

type result struct {
	status         int
	stdout, stderr string
}

func execute(ctx context.Context, input io.Reader, args ...string) result {
	var stdout, stderr strings.Builder
	root := cli.NewCommand()
	root.SetArgs(args)
	root.SetIn(input)
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	status := program.Execute(ctx, root)
	return result{status, stdout.String(), stderr.String()}
}

func (s *site) pipe(input string, args ...string) result {
	return execute(s.Context(), strings.NewReader(input), append([]string{"--context", filepath.Join(s.dir, "admin.json")}, args...)...)
}

// ok gives the output of a command that must succeed.
func (s *site) ok(args ...string) string {
	s.Helper()
	r := s.pipe("", args...)
	if r.status != 0 {
		s.Fatalf("ctl %q: %s", args, r.stderr)
	}
	return r.stdout
}

// fails gives the message of a command that must fail and print nothing else.
func (s *site) fails(args ...string) string {
	s.Helper()
	r := s.pipe("", args...)
	if r.status == 0 || r.stdout != "" {
		s.Fatalf("ctl %q gave status %d and %q", args, r.status, r.stdout)
	}
	return r.stderr
}

func (s *site) equal(got, want string) {
	s.Helper()
	if got != want {
		s.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// has looks for texts, whatever the width of the spaces in them.
func (s *site) has(got string, want ...string) {
	s.Helper()
	for _, text := range want {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), text) {
			s.Errorf("%q is missing from\n%s", text, got)
		}
	}
}

type modelServer struct {
	penstockv1.UnimplementedModelServiceServer
	notes []string

	mu   sync.Mutex
	tree *model.Tree
}

func (m *modelServer) Change(stream penstockv1.ModelService_ChangeServer) error {
	var change nodev1.Change
	dryRun := false
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		change.Edits, dryRun = append(change.Edits, req.Edits...), req.DryRun
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	tree, result, err := model.Apply(m.tree, &nodev1.Command{Body: &nodev1.Command_Change{Change: &change}})
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if !dryRun {
		m.tree = tree
	}
	for differences := range slices.Chunk(result.Differences, 2) {
		if err := stream.Send(&penstockv1.ChangeResponse{Differences: differences}); err != nil {
			return err
		}
	}
	return stream.Send(&penstockv1.ChangeResponse{Notes: m.notes})
}

func (m *modelServer) List(req *penstockv1.ListRequest, stream penstockv1.ModelService_ListServer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	path := cmp.Or(req.Path, model.SystemPath)
	if m.tree.Get(path) == nil {
		return status.Error(codes.NotFound, m.tree.Missing(path).Error())
	}
	for o := range m.tree.WalkTo(path, req.Depth) {
		if err := stream.Send(&penstockv1.ListResponse{Objects: []*penstockv1.Object{o.Public()}}); err != nil || !req.Recursive {
			return err
		}
	}
	return nil
}

func (*modelServer) CreateJoinToken(_ context.Context, req *penstockv1.CreateJoinTokenRequest) (*penstockv1.TokenResponse, error) {
	return &penstockv1.TokenResponse{Token: "join:" + req.Path}, nil
}

func (*modelServer) AddUser(_ context.Context, req *penstockv1.AddUserRequest) (*penstockv1.TokenResponse, error) {
	return &penstockv1.TokenResponse{Token: req.Name + ":" + req.Role + ":" + req.Under}, nil
}

type statusServer struct {
	penstockv1.UnimplementedStatusServiceServer
	objects []*penstockv1.ObjectStatus
	lines   []*penstockv1.LogLine
	aside   []*penstockv1.Aside
}

func (s *statusServer) Status(_ context.Context, req *penstockv1.StatusRequest) (*penstockv1.StatusResponse, error) {
	outside := func(o *penstockv1.ObjectStatus) bool { return !model.Within(o.Path, req.Path) }
	return &penstockv1.StatusResponse{Objects: slices.DeleteFunc(slices.Clone(s.objects), outside)}, nil
}

func (s *statusServer) Logs(context.Context, *penstockv1.LogsRequest) (*penstockv1.LogsResponse, error) {
	return &penstockv1.LogsResponse{Lines: s.lines}, nil
}

func (s *statusServer) ListAside(req *penstockv1.ListAsideRequest, stream penstockv1.StatusService_ListAsideServer) (err error) {
	for _, e := range s.aside {
		if e = proto.CloneOf(e); !req.WithPayload {
			e.Payload = nil
		}
		if req.Id == 0 || req.Id == e.Id {
			err = errors.Join(err, stream.Send(e))
		}
	}
	return err
}

func (s *statusServer) PurgeAside(context.Context, *penstockv1.PurgeAsideRequest) (*penstockv1.PurgeAsideResponse, error) {
	return &penstockv1.PurgeAsideResponse{Purged: uint64(len(s.aside))}, nil
}
