package node

import (
	"context"
	"fmt"
	"slices"

	"penstock/pkg/archive"
	"penstock/pkg/archive/embedded"
	"penstock/pkg/archive/mirror"
	"penstock/pkg/archive/mongodb"
	"penstock/pkg/datafolder"
	"penstock/pkg/journal"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// openArchive implements archive.Open.
func (n *Node) openArchive(ctx context.Context, o *model.Object) (archive.Backend, error) {
	spec := o.Spec.(*kind.Archive)
	if !spec.Embedded() {
		return mongodb.Open(ctx, *spec.MongoDB, mongodb.ClaimOf(n.model.Tree(), o))
	}
	options := embedded.Options{Memory: archive.MemoryShare(n.model, n.router.Self), Floor: int64(spec.MinFreeSpace), Log: n.Log.With("archive", o.Path)}
	if n.copies != nil {
		return n.copies.Open(ctx, o.ArchiveFolder(), options)
	}
	folder, err := n.archiveFolder(o.ArchiveFolder())
	if err != nil {
		return nil, err
	}
	return embedded.Open(folder, options)
}

func (n *Node) archiveFolder(id uint64) (journal.FS, error) {
	return n.folderOf(datafolder.ArchiveDir, id)
}

// newCopies makes the archives' copies on a node of the master.
func (n *Node) newCopies() *mirror.Copies {
	return &mirror.Copies{
		Self: n.id, Folder: n.archiveFolder, Changed: func() <-chan struct{} { return n.cluster.Changed() }, Log: n.Log,
		Floor: func(id uint64) int64 {
			if o := n.newestTree().ArchiveIn(id); o != nil {
				return int64(o.Spec.(*kind.Archive).MinFreeSpace)
			}
			return 0
		},
		Members: func() (members []mirror.Member) {
			voters := n.cluster.Voters()
			for _, m := range n.newestTree().Members() {
				members = append(members, mirror.Member{ID: m.ID, Name: fmt.Sprint("node ", m.Member), Voter: slices.Contains(voters, m.ID)})
			}
			return members
		},
		Peer: func(id uint64) nodev1.MirrorServiceClient { return nodev1.NewMirrorServiceClient(n.calls.To(id)) },
	}
}
