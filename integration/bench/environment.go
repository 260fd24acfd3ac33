package main

import (
	"os"
	"slices"

	"penstock/integration/service"
)

// environment is what all runs share.
type environment struct {
	bin string
	// root holds every run's folder.
	root  string
	scale float64
	// natsServer gives the path of the program.
	natsServer func() (string, error)
	// kafka is nil until a run needs it.
	kafka   *service.Kafka
	lasting cleanups
	// backlog gives the figures of the one large backlog, which it builds at the first call.
	backlog func() (figures, error)
}

// job is one run of a pipe.
type job struct {
	*environment
	load
	// dir is empty at the start, and removed at the end.
	dir string
	// total counts pushes, of which the first warm are not measured.
	warm, total int
	// markFrom is the count of points from which the consumer leaves marks.
	markFrom int
	cleanups cleanups
}

func (j *job) atEnd(f func()) { j.cleanups.add(f) }

func (j *job) makeDir() (err error) {
	if j.dir, err = os.MkdirTemp(j.root, "run"); err == nil {
		j.atEnd(func() { os.RemoveAll(j.dir) })
	}
	return err
}

// cleanups run in reverse order, as deferred calls do.
type cleanups []func()

func (c *cleanups) add(f func()) { *c = append(*c, f) }

func (c *cleanups) run() {
	for _, cleanup := range slices.Backward(*c) {
		cleanup()
	}
	*c = nil
}
