package api

import (
	"context"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
)

// permitted gives the object at a path, if the calling user has a right there.
func permitted(ctx context.Context, tree *model.Tree, right access.Right, path string) (o *model.Object, caller access.Caller, err error) {
	if path, err = model.Clean(path); err == nil {
		caller, err = access.Check(ctx, tree, right, path)
	}
	if err != nil {
		return nil, caller, err
	} else if o = tree.Get(path); o == nil {
		return nil, caller, tree.Missing(path)
	}
	return o, caller, nil
}

// viewable gives a clean path that the calling user may view. It need not exist.
func viewable(ctx context.Context, tree *model.Tree, path string) (string, error) {
	path, err := model.Clean(path)
	if err == nil {
		_, err = access.Check(ctx, tree, access.View, path)
	}
	return path, err
}

// viewed is viewable for a component too. An empty path means all that the caller may reach.
func viewed(ctx context.Context, tree *model.Tree, path string) (string, access.Caller, error) {
	caller, err := access.Identify(ctx, tree)
	if err == nil {
		path, err = caller.Scope(path)
	}
	if err == nil {
		err = caller.May(access.View, path)
	}
	return path, caller, err
}

// viewedByUser is viewed for users alone.
func viewedByUser(ctx context.Context, tree *model.Tree, path string) (string, access.Caller, error) {
	if caller, err := access.User(ctx, tree); err != nil {
		return "", caller, err
	}
	return viewed(ctx, tree, path)
}
