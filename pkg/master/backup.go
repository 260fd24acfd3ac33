package master

import (
	"fmt"
	"slices"

	"google.golang.org/grpc"

	"penstock/pkg/datafolder/backup"
	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Backup implements ClusterService.
func (m *Master) Backup(_ *api.BackupRequest, stream grpc.ServerStreamingServer[api.BackupResponse]) error {
	ctx := stream.Context()
	caller, err := access.Check(ctx, m.Cluster.Tree(), access.Edit, model.SystemPath)
	if err != nil {
		return fmt.Errorf("a backup holds all secrets and the CA's key, so it needs an admin with no --under: %w", err)
	} else if err := m.Cluster.Verify(); err != nil {
		return err
	}
	m.Log.Info("giving out a backup", "user", caller.User.Name)
	return backup.Write(backupStream{stream}, m.Cluster.Tree(), func(a *nodev1.Attach) ([]byte, error) { return m.Attachments.Content(ctx, a) })
}

type backupStream struct {
	grpc.ServerStreamingServer[api.BackupResponse]
}

func (s backupStream) Write(content []byte) (int, error) {
	for piece := range slices.Chunk(content, model.MaxChunk) {
		if err := s.Send(&api.BackupResponse{Content: piece}); err != nil {
			return 0, err
		}
	}
	return len(content), nil
}
