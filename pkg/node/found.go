package node

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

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
	f.Self.Component, f.Self.Listen = model.MasterID, address
	if f.Self.Certificate, err = authority.Issue(model.MasterID, publicKey, address); err != nil {
		return err
	}
	admin, token := master.NewUser("admin", model.RoleAdmin, "")
	found := &nodev1.Found{Address: address, Admin: admin, Authority: &nodev1.Authority{Certificate: []byte(authority.Cert), Key: []byte(authority.Key)}}
	if err := cluster.Found(f.Path(datafolder.RaftDir), &nodev1.Command{Body: &nodev1.Command_Found{Found: found}}); err != nil {
		return err
	}
	if err := f.WriteJSON(AdminFile, client.Context{Server: address, CA: authority.Cert, Token: token}); err != nil {
		return err
	}
	return f.SaveSelf()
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
