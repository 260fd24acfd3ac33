//go:build cgo

package integration_test

import "testing"

func TestTheManualsProceduresWork(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"concepts", "operations"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			follow(t, readPage(t, "../docs/"+name+".md"), map[string]string{})
		})
	}
}
