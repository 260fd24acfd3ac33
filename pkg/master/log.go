package master

import (
	"slices"
	"strings"

	"google.golang.org/grpc"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	"penstock/pkg/wire"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// listedDifferences is how many an entry has in a list.
const listedDifferences = 20

// ListChanges implements ModelService.
func (m *Master) ListChanges(req *api.LogRequest, stream grpc.ServerStreamingServer[api.LogResponse]) error {
	if err := m.Cluster.Verify(); err != nil {
		return err
	}
	tree := m.Cluster.Tree()
	caller, err := access.User(stream.Context(), tree)
	if err != nil {
		return err
	}
	scope, err := caller.Scope(req.Path)
	if err == nil {
		err = caller.May(access.View, scope)
	}
	if err != nil {
		return err
	}
	for _, action := range req.Actions {
		if !slices.Contains(model.Actions(), action) {
			return model.Invalid("unknown action %.64q: use one of %s", action, strings.Join(model.Actions(), ", "))
		}
	}
	if req.Id != 0 {
		entry, differences, err := findEntry(caller, tree, req.Id)
		if err != nil {
			return err
		}
		return sendEntry(stream, entry, differences)
	}
	sent := uint32(0)
	for _, r := range tree.Log() {
		if !selects(req, r) {
			continue
		}
		if entry, differences := entryOf(caller, scope, r); entry != nil {
			sent++
			if err := sendEntry(stream, entry, differences[:min(len(differences), listedDifferences)]); err != nil || sent == req.Limit {
				return err
			}
		}
	}
	return nil
}

func selects(req *api.LogRequest, r *nodev1.Record) bool {
	return (req.User == "" || req.User == r.Author.GetUser()) && (len(req.Actions) == 0 || slices.Contains(req.Actions, r.Action)) &&
		(req.From == nil || !r.Time.AsTime().Before(req.From.AsTime())) && (req.To == nil || r.Time.AsTime().Before(req.To.AsTime()))
}

func sendEntry(stream grpc.ServerStreamingServer[api.LogResponse], entry *api.LogEntry, differences []*api.Difference) error {
	if err := stream.Send(&api.LogResponse{Entry: entry}); err != nil {
		return err
	}
	for chunk := range wire.Chunks(slices.Values(differences)) {
		if err := stream.Send(&api.LogResponse{Differences: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// findEntry does not tell a change that the caller may not see from one that never was.
func findEntry(caller access.Caller, tree *model.Tree, id uint64) (*api.LogEntry, []*api.Difference, error) {
	scope, err := caller.Scope("")
	if err != nil {
		return nil, nil, err
	}
	for _, r := range tree.Log() {
		if r.Id != id {
			continue
		} else if entry, differences := entryOf(caller, scope, r); entry != nil {
			return entry, differences, nil
		}
	}
	return nil, nil, model.NoRecord(id)
}

// entryOf gives what a caller may see of a change within scope, or nil if that is nothing.
func entryOf(caller access.Caller, scope string, r *nodev1.Record) (*api.LogEntry, []*api.Difference) {
	whole := model.Within(r.Root, scope)
	if !whole && !model.Within(scope, r.Root) || r.Action == model.ActionUser && caller.User.Role != model.RoleAdmin {
		return nil, nil
	}
	entry := &api.LogEntry{Id: r.Id, Time: r.Time, User: r.Author.GetUser(), Node: r.Author.GetNode(), Action: r.Action, Undoes: r.Undoes, Path: r.Root, Count: r.Count}
	if model.Unlimited(caller.User.Under) {
		entry.Files = r.Author.GetFiles()
	}
	differences := model.Differences(r)
	if entry.Partial = uint64(len(differences)) < r.Count; whole {
		return entry, differences
	}
	differences = slices.DeleteFunc(differences, func(d *api.Difference) bool {
		// What happens to all below an object concerns those too.
		sweeping := d.Name == "" && slices.Contains([]string{"moved", "removing", "removed"}, d.Action)
		return !slices.ContainsFunc([]string{d.Path, d.OldPath}, func(path string) bool {
			return path != "" && (model.Within(path, scope) || sweeping && model.Within(scope, path))
		})
	})
	for _, d := range differences {
		for _, path := range []*string{&d.Path, &d.OldPath} {
			if under := caller.User.Under; *path != "" && !model.Within(*path, under) && !model.Within(under, *path) {
				*path = "elsewhere"
			}
		}
	}
	if entry.Path, entry.Count = scope, uint64(len(differences)); entry.Count == 0 && (!entry.Partial || r.Action == model.ActionUser) {
		return nil, nil
	}
	return entry, differences
}
