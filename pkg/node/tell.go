package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"penstock/pkg/client"
	"penstock/pkg/datafolder"
	"penstock/pkg/model"
	"penstock/pkg/wake"
	nodev1 "penstock/proto/penstock/node/v1"
)

// registerSize bounds the new items of one call to the master.
const registerSize = 4 << 20

const announceDelay = time.Hour

// withMaster persists at work whenever there is a route to the master.
func (n *Node) withMaster(ctx context.Context, complaint string, work func(nodev1.MasterServiceClient) error) {
	n.persist(ctx, complaint, func() error {
		if err := n.links.Await(ctx, model.MasterID); err != nil {
			return err
		}
		return work(nodev1.NewMasterServiceClient(n.calls.To(model.MasterID)))
	})
}

// announce tells the master the node's address, at the start and then every announceDelay.
// The master's clock says whether the certificate is due for renewal, as this node's may be wrong.
func (n *Node) announce(ctx context.Context) error {
	var last time.Time
	return every(ctx, time.Second, func() {
		if n.Now().Sub(last).Abs() < announceDelay {
			return
		}
		last = n.Now() // before the call, or a jump of the clock during it would go unnoticed
		n.withMaster(ctx, "cannot tell the master this node's address, or renew its certificate", func(master nodev1.MasterServiceClient) error {
			address := n.address(n.model.Tree().ByID(n.id).Node.Address)
			answer, err := master.Announce(ctx, &nodev1.AnnounceRequest{Address: address, Expires: n.keyring.Expires().Unix()})
			if err != nil || answer.Certificate == "" {
				return err
			}
			if err := n.keyring.Renew(answer.Certificate); err != nil {
				return err
			}
			n.folder.Self.Certificate = answer.Certificate
			return n.folder.SaveSelf()
		})
	})
}

// recoverAdmin writes a new context for ctl whenever someone who can write to the data folder asks.
func (n *Node) recoverAdmin(ctx context.Context) error {
	request := n.folder.Path(datafolder.AdminRequest)
	return every(ctx, time.Second, func() {
		n.withMaster(ctx, "cannot write a new "+AdminFile, func(master nodev1.MasterServiceClient) error {
			if _, err := os.Stat(request); errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return err
			}
			answer, err := master.RecoverAdmin(ctx, &nodev1.RecoverAdminRequest{})
			if tree := n.model.Tree(); err == nil {
				err = n.folder.WriteJSON(AdminFile, client.Context{Server: tree.ByID(n.id).Node.Address, CA: string(tree.Authority().Certificate), Token: answer.Token})
			}
			if err != nil {
				return err
			}
			return os.Remove(request)
		})
	})
}

// every calls look now and after each delay, until ctx ends.
func every(ctx context.Context, delay time.Duration, look func()) error {
	for look(); wake.After(ctx, delay); {
		look()
	}
	return nil
}

// register tells the master of the items that pushes create.
func (n *Node) register(ctx context.Context) error {
	n.withMaster(ctx, "cannot tell the master of new items", func(master nodev1.MasterServiceClient) error {
		for {
			// Taken first, since the ingest has each model before the node does.
			listed := n.model.Tree().ByID(n.id).Node.NextItem
			items := n.ingest.Unlisted(registerSize)
			if len(items) == 0 {
				select {
				case <-ctx.Done():
					return nil
				case <-n.ingest.Created():
					continue
				}
			}
			// Once synced, the items' ids outlast a crash and are never given again.
			if err := n.ingest.Sync(ctx); err != nil {
				return err
			}
			answer, err := master.Register(ctx, &nodev1.RegisterRequest{Items: items, Listed: listed})
			if err == nil {
				_, err = n.applied.Await(ctx, answer.Version)
			}
			if err != nil {
				return err
			}
		}
	})
	return nil
}
