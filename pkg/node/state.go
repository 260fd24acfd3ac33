package node

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"

	"go.etcd.io/bbolt"

	"penstock/pkg/datafolder"
	"penstock/pkg/model"
)

const rejoinAdvice = "start once with --join and a new token from `ctl token PATH`, which keeps the queued points"

// openState opens the node's database and visits all its pages now, since bbolt panics at one that is damaged.
func (n *Node) openState() (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if system := new(fs.PathError); err != nil && !errors.As(err, &system) {
			err = n.damagedState(err)
		}
	}()
	if n.state, err = bbolt.Open(n.folder.Path(datafolder.StateFile), 0o600, nil); err != nil {
		return err
	}
	n.closers = append(n.closers, n.state.Close)
	return n.state.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { return nil })
		})
	})
}

func (n *Node) damagedState(cause error) error {
	advice := "move it away, and " + rejoinAdvice
	if n.folder.Self.Component == model.MasterID {
		advice = "restore it from a backup, or move it away and so give up this node's attachments"
	}
	return fmt.Errorf("%s cannot be read (%w): %s", n.folder.Path(datafolder.StateFile), cause, advice)
}
