package mongodb_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"penstock/integration/service"
	"penstock/pkg/archive"
	"penstock/pkg/archive/archivetest"
	"penstock/pkg/archive/mongodb"
	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

func check(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// cluster is a replica set, of which each archive has collections of its own.
type cluster struct {
	*service.MongoDB
	archives int
}

func (c *cluster) create(batchPoints int) kind.MongoDB {
	c.archives++
	return kind.MongoDB{URI: c.URI, Username: service.Username, Password: service.Password, Database: "plant", Collection: fmt.Sprint("a", c.archives), BatchPoints: batchPoints}
}

func open(t testing.TB, spec kind.MongoDB) *mongodb.Store {
	t.Helper()
	s, err := mongodb.Open(t.Context(), spec, mongodb.Claim{})
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func plant(count int) *archivetest.Journal {
	return &archivetest.Journal{Source: 1 << 33, Epoch: 5, Points: archivetest.Plant(rand.New(rand.NewPCG(3, 4)), 5, count, 0)}
}

func TestAReplicaSet(t *testing.T) {
	c := &cluster{MongoDB: service.StartMongoDB(t, 3)}
	t.Run("Contract", func(t *testing.T) {
		archivetest.Run(t, func(*testing.T) archivetest.Open {
			spec := c.create(20)
			return func() (archive.Backend, error) { return mongodb.Open(context.Background(), spec, mongodb.Claim{}) }
		})
	})

	t.Run("AFilingThatWasCutShortIsFinished", func(t *testing.T) {
		spec, j := c.create(100), plant(300)
		collection := func(part string) string { return spec.Collection + "." + part }
		db, s := c.Client.Database(spec.Database), open(t, spec)
		check(t, s.Write(t.Context(), j.Write(0, 150)))
		// The buckets of two series are refused, and those of three stored.
		check(t, db.RunCommand(t.Context(), bson.D{{Key: "collMod", Value: collection("buckets")}, {Key: "validator", Value: bson.M{"series": bson.M{"$lte": 3}}}}).Err())
		check(t, s.Write(t.Context(), j.Write(150, 200)))
		if err := s.AwaitFiling(); !errors.Is(err, archive.ErrReopen) || !errors.Is(s.Write(t.Context(), j.Write(200, 210)), err) {
			t.Fatalf("got %v", err)
		}
		archivetest.Holds(t, s, j.Points[:200])
		check(t, db.RunCommand(t.Context(), bson.D{{Key: "collMod", Value: collection("buckets")}, {Key: "validator", Value: bson.M{}}}).Err())
		s = open(t, spec)
		check(t, s.Write(t.Context(), j.Write(100, 300)))
		archivetest.Holds(t, s, j.Points)
		if count, err := db.Collection(collection("buckets")).CountDocuments(t.Context(), bson.M{}); err != nil || count != 5 {
			t.Fatalf("got %d buckets, %v", count, err)
		}
	})

	t.Run("AReadSkipsEarlierBuckets", func(t *testing.T) {
		const buckets, period = 40, 4000
		s, j := open(t, c.create(1)), &archivetest.Journal{Source: 1, Epoch: 1}
		for i := range int64(buckets * archive.ChunkPoints) {
			j.Points = append(j.Points, vqt.Point{Item: 1, Time: i * period})
		}
		check(t, s.Write(t.Context(), j.Write(0, len(j.Points))))
		check(t, s.Write(t.Context(), j.Add(vqt.Point{Item: 2})))
		check(t, s.AwaitFiling())
		keys := func() int64 {
			status, err := c.Client.Database("admin").RunCommand(t.Context(), bson.M{"serverStatus": 1}).Raw()
			check(t, err)
			return status.Lookup("metrics", "queryExecutor", "scanned").AsInt64()
		}
		for _, from := range []int64{0, (buckets*archive.ChunkPoints - 10) * period} {
			before, r := keys(), archive.Range{From: from, To: math.MaxInt64}
			got, _, err := archive.History{Backend: s, Series: []uint64{1}}.Page(t.Context(), archive.Place{Time: from}, r.To, 10)
			check(t, err)
			clear(got.Items)
			archivetest.Same(t, slices.Collect(got.All()), archivetest.Expected(j.Points, 1, r)[:10])
			if read := keys() - before; read == 0 || read > buckets*3/4 {
				t.Errorf("from %d, the server read %d keys of the index", from, read)
			}
		}
	})

	t.Run("AnEarlierWriterAcknowledgesNothing", func(t *testing.T) {
		spec, j := c.create(1), plant(30)
		first, second := open(t, spec), open(t, spec)
		check(t, second.Write(t.Context(), j.Write(0, 10)))
		check(t, second.Write(t.Context(), j.Write(10, 20)))
		check(t, second.AwaitFiling()) // which frees the first entry's number
		if err := first.Write(t.Context(), j.Write(0, 30)); !strings.Contains(fmt.Sprint(err), "another archive has opened") {
			t.Fatalf("got %v", err)
		}
		archivetest.Holds(t, open(t, spec), j.Points[:20])
	})

	t.Run("CollectionsStayWithTheirArchiveWhileItWantsThem", func(t *testing.T) {
		spec, j := c.create(1), plant(30)
		first, err := mongodb.Open(t.Context(), spec, mongodb.Claim{Archive: 1, Rivals: map[uint64]string{2: "/Second"}})
		check(t, err)
		defer first.Close()
		if _, err := mongodb.Open(t.Context(), spec, mongodb.Claim{Archive: 2, Rivals: map[uint64]string{1: "/First"}}); !strings.Contains(fmt.Sprint(err), "belong to /First") {
			t.Fatalf("got %v", err)
		}
		check(t, first.Write(t.Context(), j.Write(0, 30)))
		archivetest.Holds(t, open(t, spec), j.Points)
	})

	t.Run("AWrongPasswordIsNamedAndNotShown", func(t *testing.T) {
		spec := c.create(1)
		spec.Password = "p@ss/w:rd%+ ?#"
		if _, err := mongodb.Open(t.Context(), spec, mongodb.Claim{}); !strings.Contains(fmt.Sprint(err), "Authentication failed") || strings.Contains(fmt.Sprint(err), "rd%") {
			t.Fatalf("got %v", err)
		}
	})

	t.Run("TLS", c.testTLS)

	// It runs here, since the set's methods fail this test.
	spec, j := c.create(500), plant(1_000_000)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	progress, written := make(chan int), make(chan int)
	go func() { written <- keepWriting(ctx, spec, j, progress) }()
	for _, fault := range []func(){c.StepDown, func() { c.Kill(c.Primary()) }, stop} {
		for range 10 {
			<-progress
		}
		fault()
	}
	stored := <-written
	s := open(t, spec)
	check(t, s.Write(t.Context(), j.Write(stored, stored+200)))
	archivetest.Holds(t, s, j.Points[:stored+200])
}

func (c *cluster) testTLS(t *testing.T) {
	client, j := c.Certificate.Issue(t), plant(60)
	check(t, c.Client.Database("$external").RunCommand(t.Context(), bson.D{
		{Key: "createUser", Value: client.Subject()}, {Key: "roles", Value: bson.A{bson.M{"role": "readWrite", "db": "plant"}}},
	}).Err())
	spec, trusting := c.create(20), kind.TLS{CAFile: c.Certificate.CertFile, Cert: client.Cert, Key: client.Key}
	spec.TLS = &trusting
	check(t, open(t, spec).Write(t.Context(), j.Write(0, 30)))

	spec.URI, spec.Username, spec.Password = spec.URI+"&authMechanism=MONGODB-X509", "", ""
	s := open(t, spec)
	check(t, s.Write(t.Context(), j.Write(30, 60)))
	check(t, s.AwaitFiling())
	archivetest.Holds(t, s, j.Points)

	stranger, revoking := trusting, trusting
	stranger.CAFile, revoking.CRL = service.NewCertificate(t).CertFile, c.Certificate.Revoke(t, time.Hour, c.Server)
	for want, tls := range map[string]kind.TLS{"unknown authority": stranger, "revoked": revoking} {
		spec.TLS = &tls
		// The driver tells of a failed handshake only when it gives up.
		for patience := 100 * time.Millisecond; ; patience *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			err := mongodb.Probe(ctx, spec).Err
			if cancel(); strings.Contains(fmt.Sprint(err), want) {
				break
			} else if err == nil || patience > 10*time.Second {
				t.Fatalf("got %v, want %s", err, want)
			}
		}
	}
}

// keepWriting goes back a little after each failure, as a source does, and gives how many points were confirmed.
func keepWriting(ctx context.Context, spec kind.MongoDB, j *archivetest.Journal, progress chan<- int) (stored int) {
	for ctx.Err() == nil {
		s, err := mongodb.Open(ctx, spec, mongodb.Claim{})
		if err != nil {
			continue
		}
		for from := max(0, stored-37); s.Write(ctx, j.Write(from, min(from+100, len(j.Points)-200))) == nil; from = min(stored, len(j.Points)-300) {
			stored = min(from+100, len(j.Points)-200)
			select {
			case progress <- stored:
			default:
			}
		}
		_ = s.Close()
	}
	return stored
}

func TestAURICannotWeakenOrLeak(t *testing.T) {
	for uri, want := range map[string]string{
		"mongodb://a:1,b:2/?replicaSet=rs&w=majority&retryWrites=true": "<nil>",
		"mongodb+srv://cluster.example/?AUTHSOURCE=admin":              "<nil>",
		"a:27017":                                "must be a connection string",
		"mongodb://me:hunter2@a":                 "give the login as username and password",
		"mongodb://a/?w=1":                       `may not set "w"`,
		"mongodb://a/?tlsCAFile=/ca":             `may not set "tlsCAFile"`,
		"mongodb://a/?authMechanism=MONGODB-AWS": "authMechanism must be",
		"mongodb://a/?appName=x;journal=false":   "must be a connection string",
	} {
		got := fmt.Sprint(kind.MongoDB{URI: uri, Database: "d", Collection: "c"}.Validate())
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", uri, got, want)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	c := &cluster{MongoDB: service.StartMongoDB(b, 1)}
	archivetest.Benchmark(b, func(b *testing.B) archive.Backend { return open(b, c.create(1_000_000)) })
}
