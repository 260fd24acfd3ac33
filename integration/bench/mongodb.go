package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	mongooptions "go.mongodb.org/mongo-driver/v2/mongo/options"

	"penstock/integration/service"
	"penstock/pkg/archive"
	"penstock/pkg/archive/mongodb"
	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

// mongoPushes last the bare driver over a second.
const mongoPushes = 20_000

func mongoWorkload(standard load) workload {
	ours := func(j *job) (pipe, error) {
		set, err := j.startMongoDB()
		if err != nil {
			return nil, err
		}
		p, err := archiving(siteArchivePath)(j)
		if err != nil {
			return nil, err
		}
		_, err = p.(*archivePipe).site.Ctl("set", siteArchivePath, "mongodb.uri="+set.URI, "mongodb.username="+service.Username, "mongodb.password="+service.Password)
		return mongoPipe{p, set}, err
	}
	bare := func(env *environment) (figures, error) {
		return measureDriver(env.newJob(standard, mongoPushes))
	}
	return workload{
		"14-mongodb", "ingest into MongoDB, a replica set of three", standard, method{measure: throughput},
		[]side{{name: "Penstock", pushes: mongoPushes, start: ours}, {name: "bare driver", peer: true, shared: bare}},
		[]target{{Figure: rate, Ratio: true, AtLeast: 0.7}},
	}
}

// mongoPipe adds the database to the processes that are measured.
type mongoPipe struct {
	pipe
	set replicaSet
}

func (p mongoPipe) processes() map[string]int {
	all := p.set.processes()
	maps.Copy(all, p.pipe.processes())
	return all
}

type replicaSet struct{ *service.MongoDB }

func (j *job) startMongoDB() (_ replicaSet, err error) {
	defer catch(&err)
	return replicaSet{service.StartMongoDB(host{root: j.dir, cleanups: &j.cleanups}, 3)}, nil
}

func (s replicaSet) processes() map[string]int {
	all := map[string]int{}
	for i, pid := range s.PIDs() {
		all[fmt.Sprint("mongod", i+1)] = pid
	}
	return all
}

// bareArchive is an archive's collections in a fresh replica set, with the back end's indexes and write concern.
type bareArchive struct {
	replicaSet
	store        *mongodb.Store
	log, buckets *mongo.Collection
}

func (j *job) startBareArchive(ctx context.Context) (a bareArchive, err error) {
	if err := j.makeDir(); err != nil {
		return a, err
	}
	if a.replicaSet, err = j.startMongoDB(); err != nil {
		return a, err
	}
	spec := kind.MongoDB{URI: a.URI, Username: service.Username, Password: service.Password, Database: "penstock", Collection: "history", BatchPoints: 1_000_000}
	if a.store, err = mongodb.Open(ctx, spec, mongodb.Claim{}); err != nil {
		return a, err
	}
	j.atEnd(func() { a.store.Close() })
	client, err := mongodb.Connect(spec)
	if err != nil {
		return a, err
	}
	j.atEnd(func() { _ = client.Disconnect(ctx) })
	a.log, a.buckets = client.Database(spec.Database).Collection("history.log"), client.Database(spec.Database).Collection("history.buckets")
	return a, nil
}

// step is what one write of the archive stores: the buckets of earlier entries, if they were due, and an entry of the log.
type step struct {
	points  int
	buckets []bson.Raw
	entry   bson.Raw
}

// measureDriver lets the back end make its documents, and then times the driver alone at storing them in another replica set.
func measureDriver(j *job) (figures, error) {
	ctx := context.Background()
	steps, err := recordSteps(ctx, j)
	if err != nil {
		return nil, err
	}
	defer j.cleanups.run()
	a, err := j.startBareArchive(ctx)
	if err != nil {
		return nil, err
	}
	warm := len(steps) * j.warm / j.total
	if _, err := a.replay(ctx, steps[:warm]); err != nil {
		return nil, err
	}
	before, start := cpuTimes(a.processes()), time.Now()
	points, err := a.replay(ctx, steps[warm:])
	result := figures{rate: float64(points) / time.Since(start).Seconds()}
	result.addUsage(a.processes(), before)
	return result, err
}

func (a bareArchive) replay(ctx context.Context, steps []step) (points int, err error) {
	for _, s := range steps {
		if len(s.buckets) > 0 {
			if _, err = a.buckets.InsertMany(ctx, s.buckets, mongooptions.InsertMany().SetOrdered(false)); err == nil {
				_, err = a.log.DeleteMany(ctx, bson.M{})
			}
		}
		if err == nil {
			_, err = a.log.InsertOne(ctx, s.entry)
		}
		if points += s.points; err != nil {
			break
		}
	}
	return points, err
}

// recordSteps makes writes as large as an archive's can be, which is the best case for the driver.
func recordSteps(ctx context.Context, j *job) (steps []step, err error) {
	defer j.cleanups.run()
	a, err := j.startBareArchive(ctx)
	if err != nil {
		return nil, err
	}
	var batch vqt.Batch
	written, pushes := 0, 0
	for points := range j.pushes(j.total) {
		for _, p := range points {
			batch.Append(vqt.Point{Item: uint64(p.item) + 1, Value: vqt.FloatValue(p.number), Time: p.ms * 1e6})
		}
		if pushes++; batch.Len()+j.perPush <= archive.DatabaseCall && pushes < j.total {
			continue
		}
		s := step{points: batch.Len()}
		var cursor *mongo.Cursor
		err = a.store.Write(ctx, &archive.Write{Source: 1, Epoch: 1, Points: &batch, Runs: []flow.Run{{FirstID: uint64(written) + 1, Count: batch.Len()}}})
		if err = errors.Join(err, a.store.AwaitFiling()); err == nil {
			s.entry, err = a.log.FindOne(ctx, bson.M{"_id": len(steps) + 1}).Raw()
		}
		if err == nil {
			cursor, err = a.buckets.Find(ctx, bson.M{"_id.entry": len(steps)})
		}
		if err == nil {
			err = cursor.All(ctx, &s.buckets)
		}
		if err != nil {
			return nil, fmt.Errorf("make the documents: %w", err)
		}
		written, steps = written+batch.Len(), append(steps, s)
		batch.Reset()
	}
	return steps, nil
}
