// Package mongodb keeps an archive in MongoDB. A write is one entry of a log, and so atomic.
// Entries are filed in buckets of one series once enough have gathered. docs/mongodb.md has the format.
package mongodb

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"penstock/pkg/archive"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/sink/certs"
	"penstock/pkg/vqt"
)

const (
	formatVersion = 1
	// patience outlasts an election.
	patience = 30 * time.Second
	// callLimit ends a call that no majority answers.
	callLimit = 2 * time.Minute
)

// Store is an archive.Backend.
type Store struct {
	client                     *mongo.Client
	state, log, buckets, names *mongo.Collection
	batchPoints                int
	// writer tells this opening from any other, of which only the latest may write.
	writer string

	// Only Write uses these.
	marks    map[stream]int64
	last     int64 // the log's last entry
	gathered int   // the entries that no filing has taken
	codec    vqt.Codec

	// One filing runs at a time, until open ends.
	filing sync.WaitGroup
	open   context.Context
	close  context.CancelFunc

	mu    sync.RWMutex
	filed int64 // the last entry whose points are in buckets
	// The points of the later entries: those that the filing has taken, and the rest.
	taken, head *archive.Head
	broken      error
}

// state is the one document of its collection.
type state struct {
	Format  int    `bson:"format"`
	Archive uint64 `bson:"archive"`
	Writer  string `bson:"writer"`
	Filed   int64  `bson:"filed"`
	// Filing is above Filed while the entries up to it are being filed.
	Filing int64 `bson:"filing"`
	// Marks are as of Filed.
	Marks []mark `bson:"marks"`
}

// stream is one epoch of one journal.
type stream struct {
	Source int64 `bson:"source"`
	Epoch  int64 `bson:"epoch"`
}

// mark is the greatest saf_id that is stored of a stream.
type mark struct {
	Stream stream `bson:",inline"`
	Last   int64  `bson:"last"`
}

// Connect gives a client that writes to a majority's journals, and reads only what they have. It does not wait for a server.
func Connect(spec kind.MongoDB) (*mongo.Client, error) {
	uri := spec.URI
	if spec.Username != "" { // the driver reads authSource and authMechanism only beside a login
		uri = strings.Replace(uri, "://", "://"+url.UserPassword(spec.Username, spec.Password).String()+"@", 1)
	}
	o := options.Client().SetAppName("penstock").ApplyURI(uri).SetServerSelectionTimeout(patience).
		SetWriteConcern(&writeconcern.WriteConcern{W: writeconcern.WCMajority, Journal: new(true)}).SetReadConcern(readconcern.Majority())
	if spec.TLS != nil {
		config, err := certs.Config(spec.TLS)
		if err != nil {
			return nil, err
		}
		o.SetTLSConfig(config)
	}
	return mongo.Connect(o)
}

// Claim says for which archive the collections are opened. Two cannot share them: each would take the other's marks for its own, and ignore new points.
type Claim struct {
	Archive uint64
	// Rivals has the paths, by id, of the other archives that may mean the same collections. One that has them keeps them.
	Rivals map[uint64]string
}

// ClaimOf gives that of an archive in a model. It cannot go by the uri, since a server has many names.
func ClaimOf(tree *model.Tree, o *model.Object) Claim {
	claim, own := Claim{o.ID, map[uint64]string{}}, o.Spec.(*kind.Archive).MongoDB
	for _, other := range tree.Actors() {
		if spec, ok := other.Spec.(*kind.Archive); ok && other.ID != o.ID && !spec.Embedded() &&
			spec.MongoDB.Database == own.Database && spec.MongoDB.Collection == own.Collection {
			claim.Rivals[other.ID] = other.Path
		}
	}
	return claim
}

// Open takes over the archive from any other writer.
func Open(ctx context.Context, spec kind.MongoDB, claim Claim) (*Store, error) {
	client, err := Connect(spec)
	if err != nil {
		return nil, fmt.Errorf("mongodb: %w", err)
	}
	collection := func(part string) *mongo.Collection {
		return client.Database(spec.Database).Collection(spec.Collection + "." + part)
	}
	s := &Store{
		client: client, state: collection("state"), log: collection("log"), buckets: collection("buckets"), names: collection("names"),
		batchPoints: spec.BatchPoints, writer: rand.Text(), marks: map[stream]int64{}, taken: &archive.Head{}, head: &archive.Head{},
	}
	s.open, s.close = context.WithCancel(context.Background())
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if err := s.takeOver(ctx, claim); err != nil {
		return nil, errors.Join(fmt.Errorf("mongodb: %w", err), s.Close())
	}
	return s, nil
}

// takeOver writes first: once a majority has that, it also has every earlier entry, so none can appear or be rolled back later.
func (s *Store) takeOver(ctx context.Context, claim Claim) error {
	var found state
	rivals := slices.AppendSeq([]uint64{}, maps.Keys(claim.Rivals))
	err := s.state.FindOneAndUpdate(ctx, bson.M{"_id": "state", "format": formatVersion, "archive": bson.M{"$nin": rivals}},
		bson.M{"$set": bson.M{"writer": s.writer, "archive": claim.Archive}},
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&found)
	if mongo.IsDuplicateKeyError(err) {
		return s.whyRefused(ctx, claim)
	} else if err != nil {
		return err
	}
	_, bucketsErr := s.buckets.Indexes().CreateMany(ctx, []mongo.IndexModel{{Keys: readIndex()}, {Keys: ascending("to")}})
	_, namesErr := s.names.Indexes().CreateMany(ctx, []mongo.IndexModel{{Keys: ascending("path")}, {Keys: ascending("item")}})
	if err := cmp.Or(bucketsErr, namesErr); err != nil {
		return err
	}
	return s.resume(ctx, found)
}

// resume reads the log into memory.
func (s *Store) resume(ctx context.Context, found state) error {
	s.filed, s.last = found.Filed, found.Filed
	entries, err := findAll[entry](ctx, s.log, bson.M{"_id": bson.M{"$gt": found.Filed}})
	if err != nil {
		return err
	}
	for _, m := range found.Marks {
		s.marks[m.Stream] = m.Last
	}
	var points vqt.Batch
	for _, e := range entries {
		if e.Number != s.last+1 {
			break
		}
		points.Reset()
		for _, block := range e.Blocks {
			if err := s.codec.Decode(block, &points); err != nil {
				return fmt.Errorf("%s: entry %d: %w", s.log.Name(), e.Number, err)
			}
		}
		if s.gather(e, &points); e.Number == found.Filing { // which an earlier writer left unfinished
			if err := s.file(ctx, s.take()); err != nil {
				return err
			}
		}
	}
	if s.last < max(found.Filing, found.Filed+int64(len(entries))) {
		return fmt.Errorf("%s lacks entry %d: restore all the archive's collections from one moment", s.log.Name(), s.last+1)
	}
	return nil
}

func (s *Store) whyRefused(ctx context.Context, claim Claim) error {
	var found state
	if err := s.state.FindOne(ctx, bson.M{"_id": "state"}).Decode(&found); err != nil {
		return err
	} else if found.Format != formatVersion {
		return fmt.Errorf("%s is of another format than version %d: upgrade this program, or choose another collection", s.state.Name(), formatVersion)
	}
	return fmt.Errorf("the collections belong to %s: give each archive its own mongodb.collection", cmp.Or(claim.Rivals[found.Archive], "another archive"))
}

func ascending(keys ...string) (order bson.D) {
	for _, key := range keys {
		order = append(order, bson.E{Key: key, Value: 1})
	}
	return order
}

func findAll[T any](ctx context.Context, c *mongo.Collection, filter bson.M) (all []T, err error) {
	cursor, err := c.Find(ctx, filter, options.Find().SetSort(ascending("_id")))
	if err == nil {
		err = cursor.All(ctx, &all)
	}
	return all, err
}

// Expire implements archive.Backend.
func (s *Store) Expire(ctx context.Context, before int64) error {
	_, err := s.buckets.DeleteMany(ctx, bson.M{"to": bson.M{"$lt": before}})
	return err
}

// Trouble implements archive.Backend.
func (s *Store) Trouble() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.broken
}

// Close implements archive.Backend.
func (s *Store) Close() error {
	s.close()
	s.filing.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return s.client.Disconnect(ctx)
}

// fail ends this opening, since a failed call may yet take effect.
func (s *Store) fail(cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken == nil {
		s.broken = fmt.Errorf("mongodb: %w; %w", cause, archive.ErrReopen)
	}
	return s.broken
}
