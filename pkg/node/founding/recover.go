package founding

import (
	"errors"
	"fmt"
	"slices"

	"penstock/pkg/cluster"
	"penstock/pkg/datafolder"
	"penstock/pkg/model"
)

// Recover makes the stopped node of the master in a data folder its only one, and gives the addresses of those that it shuts out.
func Recover(data string) (removed []string, err error) {
	f, err := datafolder.Open(data)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if f.Self.Component != model.MasterID {
		return nil, fmt.Errorf("%s holds no node of the master", data)
	}
	tree, err := cluster.Recover(f.Path(datafolder.RaftDir), f.Self.Node)
	if err != nil {
		return nil, err
	}
	for _, node := range tree.Nodes() {
		// A replacement often has the address of a node that left before.
		if address := node.Node.Address; node.Left() && address != tree.ByID(f.Self.Node).Node.Address && !slices.Contains(removed, address) {
			removed = append(removed, address)
		}
	}
	return removed, nil
}
