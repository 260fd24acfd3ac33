package node

import (
	"context"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// registerSize bounds the new items of one call to the master.
const registerSize = 4 << 20

// withMaster persists at work whenever there is a route to the master.
func (n *Node) withMaster(ctx context.Context, complaint string, work func(nodev1.MasterServiceClient) error) {
	n.persist(ctx, complaint, func() error {
		if err := n.links.Await(ctx, model.MasterID); err != nil {
			return err
		}
		return work(nodev1.NewMasterServiceClient(n.calls.To(model.MasterID)))
	})
}

// announce tells the master of a new address, and takes a certificate that names it.
func (n *Node) announce(ctx context.Context) error {
	known := n.model.Tree().ByID(n.id).Node.Address
	if address := n.address(known); address != known {
		n.withMaster(ctx, "cannot tell the master this node's address", func(master nodev1.MasterServiceClient) error {
			answer, err := master.Announce(ctx, &nodev1.AnnounceRequest{Address: address})
			if err == nil {
				err = n.keyring.Renew(answer.Certificate)
			}
			if err != nil {
				return err
			}
			n.folder.Self.Certificate = answer.Certificate
			return n.folder.SaveSelf()
		})
	}
	return nil
}

// register tells the master of the items that pushes create.
func (n *Node) register(ctx context.Context) error {
	n.withMaster(ctx, "cannot tell the master of new items", func(master nodev1.MasterServiceClient) error {
		for {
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
			answer, err := master.Register(ctx, &nodev1.RegisterRequest{Items: items})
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
