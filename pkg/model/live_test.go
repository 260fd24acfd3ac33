package model_test

import (
	"context"
	"testing"
	"testing/synctest"

	"penstock/pkg/model"
)

func TestLiveAwaitsAVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		live, want := model.NewLive(model.Empty()), s.Version()+1
		got := make(chan *model.Tree, 1)
		go func() {
			tree, _ := live.Await(t.Context(), want)
			got <- tree
		}()
		live.Set(s.Tree)
		synctest.Wait()
		equal(t, len(got), 0)
		s.do(change(set(line, `{"enabled":false}`)))
		live.Set(s.Tree)
		equal(t, <-got == s.Tree, true)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := live.Await(ctx, want+1)
		equal(t, err, context.Canceled)
	})
}
