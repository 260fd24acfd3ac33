package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const mongoVersion = "8.0.23" // also in fetch-services.sh

// MongoDB is a replica set that demands Username and Password.
type MongoDB struct {
	// URI has no login.
	URI string
	// Client is logged in.
	Client *mongo.Client
	// The members also take TLS. They present Server, and want a client certificate that Certificate has issued, as it has Server.
	Certificate, Server Certificate

	tb        testing.TB
	addresses []string
	processes []*process
}

// StartMongoDB starts that many members, and waits for a primary.
func StartMongoDB(tb testing.TB, members int) *MongoDB {
	tb.Helper()
	cache, _ := os.UserCacheDir()
	program, err := exec.LookPath(filepath.Join(cache, "penstock", "mongodb-"+mongoVersion, "bin", "mongod"))
	if err != nil {
		missing(tb, "MongoDB", "install micromamba and run integration/fetch-services.sh")
	}
	m := &MongoDB{tb: tb, Certificate: NewCertificate(tb)}
	m.Server = m.Certificate.Issue(tb)
	var list bson.A
	for i := range members {
		dir, port := tb.TempDir(), FreePort(tb)
		m.addresses, list = append(m.addresses, loopback(port)), append(list, bson.M{"_id": i, "host": loopback(port)})
		m.processes = append(m.processes, newProcess(tb, "MongoDB", dir, program, "--replSet", "rs", "--dbpath", dir, "--port", strconv.Itoa(port), "--bind_ip", "127.0.0.1",
			"--nounixsocket", "--keyFile", writeFile(tb, dir, "key", "SharedByTheMembers"), "--wiredTigerCacheSizeGB", "0.25", "--oplogSize", "990",
			"--tlsMode", "allowTLS", "--tlsCAFile", m.Certificate.CertFile, "--tlsCertificateKeyFile", writeFile(tb, dir, "keys.pem", m.Server.Key+m.Server.Cert),
			"--setParameter", "diagnosticDataCollectionEnabled=false"))
		m.Start(i)
	}
	m.URI = "mongodb://" + strings.Join(m.addresses, ",") + "/?replicaSet=rs"
	// Until there is a user, a client on loopback may make one.
	first := m.connect(options.Client().SetHosts(m.addresses[:1]).SetDirect(true))
	settings := bson.M{"electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 300}
	must(tb, command(first, bson.D{{Key: "replSetInitiate", Value: bson.M{"_id": "rs", "members": list, "settings": settings}}}))
	anyone := m.connect(options.Client().ApplyURI(m.URI))
	m.Client = m.connect(options.Client().ApplyURI(m.URI).SetAuth(options.Credential{Username: Username, Password: Password}))
	waitFor(tb, "MongoDB's user", func() error {
		err := command(anyone, bson.D{{Key: "createUser", Value: Username}, {Key: "pwd", Value: Password}, {Key: "roles", Value: bson.A{"root"}}})
		if err != nil && command(m.Client, bson.D{{Key: "listDatabases", Value: 1}}) == nil { // an earlier try made it
			return nil
		}
		return err
	})
	return m
}

func (m *MongoDB) connect(o *options.ClientOptions) *mongo.Client {
	client, err := mongo.Connect(o.SetHeartbeatInterval(500 * time.Millisecond))
	must(m.tb, err)
	m.tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = client.Disconnect(ctx) // its servers may be gone
	})
	return client
}

func command(client *mongo.Client, command bson.D) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return client.Database("admin").RunCommand(ctx, command).Err()
}

// Start starts a member again.
func (m *MongoDB) Start(member int) {
	m.tb.Helper()
	m.processes[member].start(m.tb, func() error { return listening(m.addresses[member]) })
}

// Kill ends a member with SIGKILL.
func (m *MongoDB) Kill(member int) {
	m.tb.Helper()
	m.processes[member].stop(m.tb, syscall.SIGKILL)
}

// PIDs gives the process ids of the members, which must all run.
func (m *MongoDB) PIDs() (pids []int) {
	for _, p := range m.processes {
		pids = append(pids, p.cmd.Process.Pid)
	}
	return pids
}

// Primary waits until there is one.
func (m *MongoDB) Primary() (member int) {
	m.tb.Helper()
	waitFor(m.tb, "MongoDB's primary", func() error {
		var hello struct{ Primary string }
		err := m.Client.Database("admin").RunCommand(context.Background(), bson.M{"hello": 1}).Decode(&hello)
		if member = slices.Index(m.addresses, hello.Primary); member < 0 {
			return errors.Join(err, errors.New("there is none"))
		}
		return nil
	})
	return member
}

// StepDown returns once another member is the primary.
func (m *MongoDB) StepDown() {
	m.tb.Helper()
	old := m.Primary()
	waitFor(m.tb, "MongoDB's primary to step down", func() error {
		if m.Primary() != old {
			return nil
		}
		return fmt.Errorf("it is still the primary: %v", command(m.Client, bson.D{{Key: "replSetStepDown", Value: 5}, {Key: "secondaryCatchUpPeriodSecs", Value: 4}})) //nolint:errorlint // it may be nil
	})
}
