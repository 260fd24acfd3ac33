package main

import (
	"context"
	"errors"
	"fmt"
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

const mongoPushes = 6000

func mongoWorkload(standard load) workload {
	ours := func(j *job) (pipe, error) {
		spec, err := j.startMongoDB()
		if err != nil {
			return nil, err
		}
		p, err := archiving(siteArchivePath)(j)
		if err == nil {
			_, err = p.(*archivePipe).site.Ctl("set", siteArchivePath, "mongodb.uri="+spec.URI, "mongodb.username="+spec.Username, "mongodb.password="+spec.Password)
		}
		return p, err
	}
	bare := func(env *environment) (figures, error) {
		return measureDriver(&job{environment: env, load: standard, total: max(1, int(mongoPushes*env.scale))})
	}
	return workload{
		"14-mongodb", "ingest into MongoDB, a replica set of three", standard, method{measure: throughput},
		[]side{{name: "Penstock", pushes: mongoPushes, start: ours}, {name: "bare driver", peer: true, shared: bare}},
		[]target{{Figure: rate, Ratio: true, AtLeast: 0.7}},
	}
}

func (j *job) startMongoDB() (_ kind.MongoDB, err error) {
	defer catch(&err)
	set := service.StartMongoDB(host{root: j.dir, cleanups: &j.cleanups}, 3)
	return kind.MongoDB{URI: set.URI, Username: service.Username, Password: service.Password, Database: "penstock", Collection: "history", BatchPoints: 1_000_000}, nil
}

// step is what one write of the archive stores: the buckets of earlier entries, if they were due, and an entry of the log.
type step struct {
	buckets []bson.Raw
	entry   bson.Raw
}

// measureDriver lets the back end make its documents, and then times the driver alone at storing them again.
func measureDriver(j *job) (figures, error) {
	defer j.cleanups.run()
	ctx := context.Background()
	if err := j.makeDir(); err != nil {
		return nil, err
	}
	spec, err := j.startMongoDB()
	if err != nil {
		return nil, err
	}
	client, err := mongodb.Connect(spec)
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	log, buckets := client.Database(spec.Database).Collection("history.log"), client.Database(spec.Database).Collection("history.buckets")
	steps, err := recordSteps(ctx, j, spec, log, buckets)
	_, logErr := log.DeleteMany(ctx, bson.M{})
	_, bucketsErr := buckets.DeleteMany(ctx, bson.M{})
	if err := errors.Join(err, logErr, bucketsErr); err != nil {
		return nil, err
	}
	start := time.Now()
	for _, s := range steps {
		if len(s.buckets) > 0 {
			if _, err = buckets.InsertMany(ctx, s.buckets, mongooptions.InsertMany().SetOrdered(false)); err == nil {
				_, err = log.DeleteMany(ctx, bson.M{})
			}
		}
		if err == nil {
			_, err = log.InsertOne(ctx, s.entry)
		}
		if err != nil {
			return nil, err
		}
	}
	return figures{rate: float64(j.total*j.perPush) / time.Since(start).Seconds()}, nil
}

// recordSteps makes writes as large as an archive's can be, which is the best case for the driver.
func recordSteps(ctx context.Context, j *job, spec kind.MongoDB, log, buckets *mongo.Collection) (steps []step, err error) {
	store, err := mongodb.Open(ctx, spec, mongodb.Claim{})
	if err != nil {
		return nil, err
	}
	defer store.Close()
	var batch vqt.Batch
	written, pushes := 0, 0
	for points := range j.pushes(j.total) {
		for _, p := range points {
			batch.Append(vqt.Point{Item: uint64(p.item) + 1, Value: vqt.FloatValue(p.number), Time: p.ms * 1e6})
		}
		if pushes++; batch.Len()+j.perPush <= archive.DatabaseCall && pushes < j.total {
			continue
		}
		var s step
		var cursor *mongo.Cursor
		err = store.Write(ctx, &archive.Write{Source: 1, Epoch: 1, Points: &batch, Runs: []flow.Run{{FirstID: uint64(written) + 1, Count: batch.Len()}}})
		if err = errors.Join(err, store.AwaitFiling()); err == nil {
			s.entry, err = log.FindOne(ctx, bson.M{"_id": len(steps) + 1}).Raw()
		}
		if err == nil {
			cursor, err = buckets.Find(ctx, bson.M{"_id.entry": len(steps)})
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
