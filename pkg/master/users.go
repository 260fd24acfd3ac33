package master

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// admin identifies a caller who must be an admin, of whatever subtree.
func (m *Master) admin(ctx context.Context) (access.Caller, error) {
	caller, err := access.User(ctx, m.Cluster.Tree())
	if err == nil {
		err = mayManage(caller, caller.User)
	}
	return caller, err
}

func mayManage(caller access.Caller, user *nodev1.User) error {
	under, err := access.Caller{}.Scope(user.Under)
	if err != nil {
		return err
	}
	return caller.May(access.Edit, under)
}

// managed finds a user that the caller may manage.
func (m *Master) managed(ctx context.Context, name string) (access.Caller, *nodev1.User, error) {
	caller, err := m.admin(ctx)
	if err != nil {
		return caller, nil, err
	}
	for _, user := range m.Cluster.Tree().Users() {
		if user.Name == name {
			return caller, user, mayManage(caller, user)
		}
	}
	return caller, nil, model.Refuse(model.ErrNotFound, "there is no user %.80q: `ctl user list` names them", name)
}

func (m *Master) checkExpiry(expires *timestamppb.Timestamp) error {
	if expires == nil {
		return nil
	} else if err := expires.CheckValid(); err != nil {
		return model.Invalid("the expiry: %w", err)
	} else if !expires.AsTime().After(m.Now()) {
		return model.Invalid("the token would have expired already, at %s: give a later --expires", expires.AsTime().Format(time.RFC3339))
	}
	return nil
}

// issueToken keeps an admin from outlasting its own expiry through another.
func (m *Master) issueToken(caller access.Caller, user *nodev1.User) (*api.TokenResponse, error) {
	if limit := caller.User.Expires; limit != nil && user.Role == model.RoleAdmin && (user.Expires == nil || user.Expires.AsTime().After(limit.AsTime())) {
		return nil, model.Refuse(model.ErrDenied, "user %s expires at %s, and may not make an admin's token that lasts longer", caller.User.Name, limit.AsTime().Format(time.RFC3339))
	}
	return &api.TokenResponse{Token: access.IssueToken(user)}, m.checkExpiry(user.Expires)
}

// changeUsers returns once the change is in effect on every node in reach, and names the others.
func (m *Master) changeUsers(ctx context.Context, command *nodev1.Command) (notes []string, err error) {
	if _, err := m.propose(ctx, command); err != nil {
		return nil, err
	}
	tree := m.Cluster.Tree()
	return outOfReach(tree, m.Surveyor.AwaitModel(ctx, tree)), nil
}

func replaceUser(name string, old, user *nodev1.User) *nodev1.Command {
	return &nodev1.Command{Body: &nodev1.Command_ReplaceUser{ReplaceUser: &nodev1.ReplaceUser{Name: name, Old: old, User: user}}}
}

// AddUser implements ModelService. An admin cannot grant more than its own subtree.
func (m *Master) AddUser(ctx context.Context, req *api.AddUserRequest) (*api.TokenResponse, error) {
	user := &nodev1.User{Name: req.Name, Role: req.Role, Under: req.Under, Expires: req.Expires}
	caller, err := m.admin(ctx)
	if err == nil {
		err = mayManage(caller, user)
	}
	if err != nil {
		return nil, err
	}
	answer, err := m.issueToken(caller, user)
	if err == nil {
		answer.Notes, err = m.changeUsers(ctx, &nodev1.Command{Body: &nodev1.Command_AddUser{AddUser: &nodev1.AddUser{User: user}}})
	}
	return answer, err
}

// ListUsers implements ModelService.
func (m *Master) ListUsers(ctx context.Context, _ *api.ListUsersRequest) (*api.ListUsersResponse, error) {
	caller, err := m.admin(ctx)
	if err = cmp.Or(err, m.Cluster.Verify()); err != nil {
		return nil, err
	}
	var users []*api.User
	for _, u := range m.Cluster.Tree().Users() {
		if mayManage(caller, u) == nil {
			users = append(users, &api.User{Name: u.Name, Role: u.Role, Under: u.Under, Expires: u.Expires, State: access.State(u, m.Now())})
		}
	}
	slices.SortFunc(users, func(a, b *api.User) int { return strings.Compare(a.Name, b.Name) })
	return &api.ListUsersResponse{Users: users}, nil
}

// RenewUser implements ModelService.
func (m *Master) RenewUser(ctx context.Context, req *api.RenewUserRequest) (*api.TokenResponse, error) {
	caller, old, err := m.managed(ctx, req.Name)
	if err != nil {
		return nil, err
	}
	user := proto.CloneOf(old)
	if req.Expires != nil || req.NeverExpires {
		user.Expires = req.Expires
	}
	answer, err := m.issueToken(caller, user)
	if err == nil {
		answer.Notes, err = m.changeUsers(ctx, replaceUser(old.Name, old, user))
	}
	return answer, err
}

// RevokeUser implements ModelService.
func (m *Master) RevokeUser(ctx context.Context, req *api.RevokeUserRequest) (*api.RevokeUserResponse, error) {
	_, old, err := m.managed(ctx, req.Name)
	if err != nil {
		return nil, err
	}
	var user *nodev1.User
	if !req.Remove {
		user = proto.CloneOf(old)
		user.Revoked = true
	}
	notes, err := m.changeUsers(ctx, replaceUser(old.Name, old, user))
	return &api.RevokeUserResponse{Notes: notes}, err
}

// RecoverAdmin implements MasterService. A node of the master holds the CA's key, so this gives it nothing more.
func (m *Master) RecoverAdmin(ctx context.Context, _ *nodev1.RecoverAdminRequest) (*nodev1.RecoverAdminResponse, error) {
	c, err := access.Member(ctx, m.Cluster.Tree())
	if err != nil {
		return nil, err
	}
	admin, token := access.NewAdmin(access.FirstAdmin)
	if _, err := m.changeUsers(ctx, replaceUser(admin.Name, nil, admin)); err != nil {
		return nil, err
	}
	m.Log.Warn("gave the user admin a new token", "for", m.Cluster.Tree().Label(c))
	return &nodev1.RecoverAdminResponse{Token: token}, nil
}
