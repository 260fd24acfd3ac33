package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/wake"
	"penstock/pkg/wire"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// removalDelay spaces the looks at objects that wait to drain.
const removalDelay = time.Second

// The log keeps so many names of a change's files, of so many bytes.
const maxFiles, maxFileName = 16, 512

// Change implements ModelService. It answers once the change is in effect on every node in reach.
func (m *Master) Change(stream grpc.BidiStreamingServer[api.ChangeRequest, api.ChangeResponse]) error {
	ctx := stream.Context()
	caller, err := m.admin(ctx)
	if err != nil {
		return err
	}
	command, dryRun, err := receive(caller, stream)
	if err != nil {
		return err
	}
	if id := command.GetChange().Undo; id != 0 {
		if _, _, err := findEntry(caller, m.Cluster.Tree(), id); err != nil {
			return err
		}
	}
	trial, err := m.Cluster.Try(command)
	if err == nil {
		err = check(trial.Before, trial.After, trial.Result.Edits)
	}
	result := trial.Result
	var notes []string
	if err == nil && !dryRun {
		if result, err = m.Cluster.Commit(ctx, trial); err == nil {
			notes = m.settle(ctx, &result)
		}
	}
	if err != nil {
		return err
	}
	// A move or removal also rewrites sets and references in objects that the caller may not see.
	result.Differences = slices.DeleteFunc(result.Differences, func(d *api.Difference) bool { return caller.May(access.View, d.Path) != nil })
	for chunk := range wire.Chunks(slices.Values(result.Differences)) {
		if err := stream.Send(&api.ChangeResponse{Differences: chunk}); err != nil {
			return err
		}
	}
	return stream.Send(&api.ChangeResponse{Notes: append(result.Notes, notes...)})
}

// receive gathers the edits of a call, and refuses those that the caller may not make.
func receive(caller access.Caller, stream grpc.BidiStreamingServer[api.ChangeRequest, api.ChangeResponse]) (_ *nodev1.Command, dryRun bool, err error) {
	change, author := &nodev1.Change{Under: caller.User.Under}, caller.Author()
	for size := 0; err == nil; {
		var req *api.ChangeRequest
		if req, err = stream.Recv(); err != nil {
			break
		}
		if size += proto.Size(req); size > model.MaxChange {
			return nil, false, model.Invalid("the change is larger than %s: split it", kind.Size(model.MaxChange))
		}
		for _, edit := range req.Edits {
			if err := mayEdit(caller, edit); err != nil {
				return nil, false, err
			}
		}
		change.Edits, dryRun = append(change.Edits, req.Edits...), dryRun || req.DryRun
		change.Undo, change.Overwrite = cmp.Or(req.Undo, change.Undo), change.Overwrite || req.Overwrite
		for _, file := range req.Files {
			if len(author.Files) < maxFiles && len(file) <= maxFileName {
				author.Files = append(author.Files, file)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return &nodev1.Command{Author: author, Body: &nodev1.Command_Change{Change: change}}, dryRun, err
}

// mayEdit needs no clean paths, since the model refuses those with "..".
func mayEdit(caller access.Caller, edit *api.Edit) error {
	if err := caller.May(access.Edit, edit.Path); err != nil || edit.Operation != api.Operation_OPERATION_MOVE {
		return err
	}
	return caller.May(access.Edit, edit.NewPath)
}

// settle waits for a change to take effect, finishes the removals that it can, and says what is left.
func (m *Master) settle(ctx context.Context, result *model.Result) (notes []string) {
	tree := m.Cluster.Tree()
	current := m.Surveyor.AwaitModel(ctx, tree)
	if slices.ContainsFunc(result.Differences, func(d *api.Difference) bool { return d.Action == "removing" }) {
		waiting := m.finishRemovals(ctx, tree, current)
		for _, d := range result.Differences {
			if d.Action == "removing" && m.Cluster.Tree().Get(d.Path) == nil {
				d.Action = "removed"
			} else if cause := waiting[d.Path]; cause != "" {
				notes = append(notes, fmt.Sprintf("%s goes once it has drained: %s. With --force it goes now, and what is queued or set aside is dropped", d.Path, cause))
			}
		}
		// An ended topic that had no backlog is not worth a word.
		result.Differences = slices.DeleteFunc(result.Differences, func(d *api.Difference) bool {
			o := tree.Get(d.Path)
			return d.Action == "removed" && o != nil && o.Ended() && len(d.Properties) > 0
		})
		m.Surveyor.AwaitModel(ctx, m.Cluster.Tree())
	}
	if len(result.Differences) > 0 {
		notes = append(notes, outOfReach(tree, current)...)
	}
	return notes
}

// outOfReach gives a note about the nodes that are not current, if there are any.
func outOfReach(tree *model.Tree, current map[uint64]bool) []string {
	var behind []string
	for _, c := range tree.Nodes() {
		if c.Joined() && !current[c.ID] {
			behind = append(behind, tree.Label(c))
		}
	}
	if len(behind) == 0 {
		return nil
	}
	return []string{"not yet in effect on components that are out of reach: " + strings.Join(behind, ", ")}
}

// finishRemovals takes out what has drained, and gives the cause for each path that waits.
// The components in current address nothing new to what tree is removing.
func (m *Master) finishRemovals(ctx context.Context, tree *model.Tree, current map[uint64]bool) (waiting map[string]string) {
	survey, waiting := m.Surveyor.Survey(ctx, tree), map[string]string{}
	for _, o := range tree.Removals() {
		if waiting[o.Path] = survey.Undrained(o.Path, current); waiting[o.Path] != "" {
			continue
		}
		finish := &nodev1.FinishRemoval{Id: o.ID, Version: o.Version}
		if _, err := m.Cluster.Propose(ctx, &nodev1.Command{Body: &nodev1.Command_FinishRemoval{FinishRemoval: finish}}); err != nil {
			waiting[o.Path] = err.Error()
		}
	}
	return waiting
}

// FinishRemovals takes objects out as they drain, until ctx ends.
func (m *Master) FinishRemovals(ctx context.Context) error {
	for wake.After(ctx, removalDelay) {
		changed, tree := m.Cluster.Changed(), m.Cluster.Tree()
		if len(tree.Removals()) > 0 {
			m.finishRemovals(ctx, tree, m.Surveyor.AwaitModel(ctx, tree))
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return nil
}
