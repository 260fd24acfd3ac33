// Package founding makes the data folder of a master's first node, for a new system or from a backup.
package founding

import (
	"cmp"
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
	"penstock/pkg/datafolder/backup"
	"penstock/pkg/identity"
	"penstock/pkg/identity/access"
	"penstock/pkg/master/attachment"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Restorer is the admin whose token a restore writes. The backup has no token, and the other users keep theirs.
const Restorer = "restorer"

// New founds a system whose master is dialled at address.
func New(data, address string) error {
	if err := CheckAddress(address); err != nil {
		return err
	}
	return inEmptyFolder(data, func(f *datafolder.Folder, key []byte) error {
		authority, err := identity.NewAuthority()
		if err != nil {
			return err
		}
		admin, token := access.NewAdmin(access.FirstAdmin)
		found := &nodev1.Found{Address: address, Key: key, Admin: admin, Authority: &nodev1.Authority{Certificate: []byte(authority.Cert), Key: []byte(authority.Key)}}
		tree, result, err := model.Apply(model.Empty(), &nodev1.Command{Time: timestamppb.Now(), Body: &nodev1.Command_Found{Found: found}})
		if err != nil {
			return err
		}
		return establish(f, tree, tree.ByID(result.Node), token)
	})
}

// Restore makes a master of one new node from a backup file, and shuts out the former nodes.
// An empty address means that of the first of those. It gives the new node.
func Restore(file, data, address string, now time.Time) (node *model.Object, err error) {
	if address != "" {
		if err := CheckAddress(address); err != nil {
			return nil, err
		}
	}
	saved, err := backup.Open(file)
	if err != nil {
		return nil, err
	}
	defer saved.Close()
	err = inEmptyFolder(data, func(f *datafolder.Folder, key []byte) error {
		folder, err := attachment.OpenFolder(f.Path(datafolder.AttachmentDir))
		if err != nil {
			return err
		}
		tree, err := saved.Read(folder.Keep)
		if err != nil {
			return err
		}
		recovery := &nodev1.Recover{Address: cmp.Or(address, tree.Members()[0].Node.Address), Key: key}
		tree, result, err := model.Apply(tree, &nodev1.Command{Time: timestamppb.New(now), Body: &nodev1.Command_Recover{Recover: recovery}})
		if err != nil {
			return err
		}
		admin, token := access.NewAdmin(Restorer)
		replace := &nodev1.ReplaceUser{Name: admin.Name, User: admin}
		if tree, _, err = model.Apply(tree, &nodev1.Command{Time: timestamppb.New(now), Body: &nodev1.Command_ReplaceUser{ReplaceUser: replace}}); err != nil {
			return err
		}
		node = tree.ByID(result.Node)
		return establish(f, tree, node, token)
	})
	return node, err
}

// inEmptyFolder gives fill a folder that holds no node, and the public half of a key for one.
func inEmptyFolder(data string, fill func(f *datafolder.Folder, key []byte) error) (err error) {
	f, err := datafolder.Open(data)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if _, err := os.Stat(f.Path(datafolder.JournalDir)); err == nil || f.Self.Component != 0 {
		return fmt.Errorf("%s holds a node already: start it with `run`, or choose an empty folder", data)
	}
	key, err := Key(&f.Self)
	if err != nil {
		return err
	}
	return fill(f, key)
}

// establish makes a folder that of a tree's only member.
func establish(f *datafolder.Folder, tree *model.Tree, member *model.Object, token string) (err error) {
	authority, address := identity.Authority{Cert: string(tree.Authority().Certificate), Key: string(tree.Authority().Key)}, member.Node.Address
	f.Self.Component, f.Self.Node, f.Self.Listen = model.MasterID, member.ID, address
	if f.Self.Certificate, err = authority.Issue(member.ID, model.MasterID, member.Node.JoinKey, address, time.Now()); err != nil {
		return err
	}
	if err := cluster.Found(f.Path(datafolder.RaftDir), tree, member.ID); err != nil {
		return err
	}
	if err := f.WriteJSON(datafolder.AdminFile, client.Context{Server: address, CA: authority.Cert, Token: token}); err != nil {
		return err
	}
	return f.SaveSelf()
}

// Key gives the node a key unless it has one, and returns the public half.
func Key(s *datafolder.Self) (public []byte, err error) {
	if s.Key == "" {
		if s.Key, err = identity.NewKey(); err != nil {
			return nil, err
		}
	}
	return identity.PublicKey(s.Key)
}

// CheckAddress refuses what others could not dial.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%q is not an address that others can dial: give HOST:PORT, as in 127.0.0.1:7420", address)
	}
	return nil
}
