package datafolder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// AdminRequest is an empty file that asks a node of the master for a new AdminFile. The node then deletes it.
const AdminRequest = "admin.request"

// RequestAdmin returns once the node that runs from a folder has written a new AdminFile.
func RequestAdmin(ctx context.Context, path string) error {
	if _, err := os.Stat(filepath.Join(path, RaftDir)); err != nil {
		return fmt.Errorf("%s is not a data folder of the master that you can read: %w", path, err)
	}
	if release, err := Hold(path); err == nil {
		release()
		return fmt.Errorf("no node runs from %s: start it first, with `core run`", path)
	}
	request := filepath.Join(path, AdminRequest)
	if err := os.WriteFile(request, nil, 0o600); err != nil {
		return err
	}
	for tick := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-tick {
		if _, err := os.Stat(request); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	return errors.Join(errors.New("the node has not answered: the master needs a leader, which `core recover` brings back if its quorum is lost"), os.Remove(request))
}
