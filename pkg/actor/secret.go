package actor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/schema"
	"penstock/pkg/wake"
	api "penstock/proto/penstock/v1"
)

// secretDelay spaces the looks for a secret that the host lacks.
const secretDelay = time.Second

// Waiting stands in for an actor that cannot start until its host has a secret, or its connection is enabled.
type Waiting struct {
	Actor
	Cause error
}

// Status implements Actor.
func (w *Waiting) Status() *api.ObjectStatus {
	return &api.ObjectStatus{State: Bad, LastError: w.Cause.Error()}
}

// WithSecrets gives an object with this host's secrets in its Spec. Properties, which others are shown, keeps the references.
func WithSecrets(object *model.Object) (*model.Object, error) {
	spec, err := schema.Resolve(object.Kind, object.Properties, hostSecret)
	resolved := *object
	resolved.Spec = cmp.Or(spec, object.Spec)
	return &resolved, err
}

// run starts the actor once its host has its secrets.
func (r *role) run(ctx context.Context, object *model.Object, work func(context.Context, *model.Object)) {
	for ctx.Err() == nil {
		resolved, err := WithSecrets(object)
		if err == nil {
			r.waiting.Store(nil)
			work(ctx, resolved)
			return
		}
		r.waiting.Store(&Waiting{r.actor, err})
		wake.After(ctx, secretDelay)
	}
}

func hostSecret(source, name string) (secret string, err error) {
	if source == "env" {
		if secret = os.Getenv(name); secret == "" {
			err = fmt.Errorf("the variable %s is not set for the node's process", name)
		}
		return secret, err
	}
	info, err := os.Stat(name)
	switch {
	case !filepath.IsAbs(name):
		return "", fmt.Errorf("the secret's file %q needs an absolute path", name)
	case err != nil:
		return "", fmt.Errorf("the secret's file on the host: %w", err)
	case !info.Mode().IsRegular() || info.Size() > model.MaxProperties:
		return "", fmt.Errorf("%s is not a plain file of at most %s", name, kind.Size(model.MaxProperties))
	}
	content, err := os.ReadFile(name)
	if secret = strings.TrimRight(string(content), "\r\n"); err == nil && secret == "" {
		err = fmt.Errorf("the secret's file %s is empty", name)
	}
	return secret, err
}
