package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/datafolder"
	"penstock/pkg/datafolder/backup"
	"penstock/pkg/journal"
	"penstock/pkg/model"
	"penstock/pkg/node/founding"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Save the master's model, users, change log and attachments, with all secrets", Args: arguments(1, 1),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			tree, err := saveBackup(cmd.Context(), c, args[0])
			if err != nil {
				return err
			}
			objects, changes, attachments := tree.Len(), len(tree.Log()), len(tree.AllAttachments())
			return a.print(cmd, map[string]any{"file": args[0], "objects": objects, "changes": changes, "attachments": attachments}, func(w io.Writer) {
				fmt.Fprintf(w, "Wrote and verified %s: %s, %s and %s.\nIt holds the CA's key and all secrets, and no points: for history, copy the archives folder of the master's data too.\n",
					program.Printable(args[0]), count(objects, "object"), count(changes, "change"), count(attachments, "attachment"))
			})
		}),
	}
}

// saveBackup replaces a file only with one that it has read back.
func saveBackup(ctx context.Context, c *client.Client, name string) (*model.Tree, error) {
	if info, err := os.Lstat(name); name == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file, and a backup must be read back", name)
	}
	file, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*.part") // for its owner alone
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it is gone if all went well
	if err := errors.Join(download(ctx, c, file), file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	saved, err := backup.Open(file.Name())
	if err != nil {
		return nil, err
	}
	tree, err := saved.Read(func([]byte) error { return nil })
	if saved.Close(); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		return nil, err
	}
	return tree, journal.Dir(filepath.Dir(name)).Sync()
}

func download(ctx context.Context, c *client.Client, to io.Writer) error {
	stream, err := penstockv1.NewClusterServiceClient(c.Conn()).Backup(ctx, &penstockv1.BackupRequest{})
	return drain(stream, err, func(piece *penstockv1.BackupResponse) error {
		_, err := to.Write(piece.Content)
		return err
	})
}

// RestoreCommand makes `ctl restore` and `core restore`.
func RestoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE --data DIR", Short: "Make a master's data folder from a backup, with no node running", Args: arguments(1, 1)}
	data := cmd.Flags().String("data", "", "the new data `folder`")
	address := cmd.Flags().String("address", "", "the `HOST:PORT` at which others dial the master (default: that of its first node in the backup)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *data == "" {
			return errors.New("say where the master is to keep its data, with --data DIR")
		}
		node, err := founding.Restore(args[0], *data, *address, time.Now())
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), `Restored the master as one node at %s. Stop its former nodes for good.
Its archives are empty: to keep their history, put a copy of the former archives folder at %s first. Start it with
  core run --data %s
and talk to it, as the new admin %q, with
  ctl --context %s status
Sites that know no node at that address need --parent once. Tokens that were revoked after the backup count again:
check "ctl user list". The former nodes' journals were not in the backup; "ctl journal dump" recovers their points.
`, program.Printable(node.Node.Address), filepath.Join(*data, datafolder.ArchiveDir), *data, founding.Restorer, filepath.Join(*data, datafolder.AdminFile))
		return err
	}
	return cmd
}
