// Package mongodb keeps an archive in MongoDB. A write is one entry of a log, and so atomic.
// Entries are filed in buckets of one series once enough have gathered. docs/mongodb.md has the format.
package mongodb

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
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
	marks map[stream]int64
	codec vqt.Codec

	mu     sync.Mutex
	filed  int64   // the last entry whose points are in buckets
	recent []entry // those after it
	broken error
}

// state is the one document of its collection.
type state struct {
	Format int    `bson:"format"`
	Writer string `bson:"writer"`
	Filed  int64  `bson:"filed"`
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

// Open takes over the archive from any other writer.
func Open(ctx context.Context, spec kind.MongoDB) (*Store, error) {
	client, err := Connect(spec)
	if err != nil {
		return nil, fmt.Errorf("mongodb: %w", err)
	}
	collection := func(part string) *mongo.Collection {
		return client.Database(spec.Database).Collection(spec.Collection + "." + part)
	}
	s := &Store{
		client: client, state: collection("state"), log: collection("log"), buckets: collection("buckets"), names: collection("names"),
		batchPoints: spec.BatchPoints, writer: rand.Text(), marks: map[stream]int64{},
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if err := s.takeOver(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("mongodb: %w", err), s.Close())
	}
	return s, nil
}

// takeOver writes first: once a majority has that, it also has every earlier entry, so none can appear or be rolled back later.
func (s *Store) takeOver(ctx context.Context) error {
	var found state
	err := s.state.FindOneAndUpdate(ctx, bson.M{"_id": "state", "format": formatVersion}, bson.M{"$set": bson.M{"writer": s.writer}},
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&found)
	if mongo.IsDuplicateKeyError(err) {
		return fmt.Errorf("%s is of another format than version %d: upgrade this program, or choose another collection", s.state.Name(), formatVersion)
	} else if err != nil {
		return err
	}
	_, bucketsErr := s.buckets.Indexes().CreateMany(ctx, []mongo.IndexModel{{Keys: readOrder()}, {Keys: ascending("to")}})
	_, namesErr := s.names.Indexes().CreateMany(ctx, []mongo.IndexModel{{Keys: ascending("path")}, {Keys: ascending("item")}})
	if err := cmp.Or(bucketsErr, namesErr); err != nil {
		return err
	}
	s.filed = found.Filed
	if s.recent, err = findAll[entry](ctx, s.log, bson.M{"_id": bson.M{"$gt": found.Filed}}); err != nil {
		return err
	}
	for _, m := range found.Marks {
		s.marks[m.Stream] = m.Last
	}
	for i, e := range s.recent {
		if e.Number != s.filed+int64(i)+1 {
			return fmt.Errorf("%s lacks entry %d: restore all the archive's collections from one moment", s.log.Name(), s.filed+int64(i)+1)
		}
		s.marks[e.Mark.Stream] = e.Mark.Last
	}
	if unfinished := found.Filing - found.Filed; unfinished > 0 {
		return s.file(ctx, s.recent[:min(int(unfinished), len(s.recent))])
	}
	return nil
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
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.broken
}

// Close implements archive.Backend.
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return s.client.Disconnect(ctx)
}

// fail ends this opening, since a failed call may yet take effect.
func (s *Store) fail(cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = fmt.Errorf("mongodb: %w; %w", cause, archive.ErrReopen)
	return s.broken
}
