package node

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/client"
	"penstock/pkg/cluster"
	"penstock/pkg/datafolder"
	"penstock/pkg/identity"
	"penstock/pkg/master"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Found makes a new system whose master lives in a data folder and is dialled at address.
func Found(data, address string) (err error) {
	if err := checkAddress(address); err != nil {
		return err
	}
	f, err := datafolder.Open(data)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if _, err := os.Stat(f.Path(datafolder.JournalDir)); err == nil || f.Self.Component != 0 {
		return fmt.Errorf("%s holds a node already: start it with `run`, or choose an empty folder", data)
	}

	authority, err := identity.NewAuthority()
	if err != nil {
		return err
	}
	publicKey, err := newKey(&f.Self)
	if err != nil {
		return err
	}
	admin, token := master.NewAdmin()
	found := &nodev1.Found{Address: address, Key: publicKey, Admin: admin, Authority: &nodev1.Authority{Certificate: []byte(authority.Cert), Key: []byte(authority.Key)}}
	tree, result, err := model.Apply(model.Empty(), &nodev1.Command{Time: timestamppb.Now(), Body: &nodev1.Command_Found{Found: found}})
	if err != nil {
		return err
	}
	f.Self.Component, f.Self.Node, f.Self.Listen = model.MasterID, result.Node, address
	if f.Self.Certificate, err = authority.Issue(result.Node, model.MasterID, publicKey, address, time.Now()); err != nil {
		return err
	}
	if err := cluster.Found(f.Path(datafolder.RaftDir), tree, result.Node); err != nil {
		return err
	}
	if err := f.WriteJSON(AdminFile, client.Context{Server: address, CA: authority.Cert, Token: token}); err != nil {
		return err
	}
	return f.SaveSelf()
}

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
		if node.Left() {
			removed = append(removed, node.Node.Address)
		}
	}
	return removed, nil
}

// newKey gives the node a key unless it has one, and returns the public half.
func newKey(s *datafolder.Self) (public []byte, err error) {
	if s.Key == "" {
		if s.Key, err = identity.NewKey(); err != nil {
			return nil, err
		}
	}
	return identity.PublicKey(s.Key)
}

// checkAddress refuses what others could not dial.
func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%q is not an address that others can dial: give HOST:PORT, as in 127.0.0.1:7420", address)
	}
	return nil
}
