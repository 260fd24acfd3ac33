package service

import (
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// Mosquitto is an MQTT broker that keeps its sessions across Stop and Start.
type Mosquitto struct {
	// URL takes plain connections with no login.
	URL string
	// SecureURL presents Server, and takes clients that Certificate vouches for,
	// with Username and Password.
	SecureURL string
	// Certificate has issued Server.
	Certificate, Server Certificate

	tb      testing.TB
	dir     string
	process *process
	denied  map[string]bool
}

// StartMosquitto starts a broker and waits until it serves. Settings are further
// lines of mosquitto.conf, such as "max_packet_size 1000".
func StartMosquitto(tb testing.TB, settings ...string) *Mosquitto {
	tb.Helper()
	program := MosquittoProgram(tb, "mosquitto")
	open, secure := FreePort(tb), FreePort(tb)
	m := &Mosquitto{
		URL: "tcp://" + loopback(open), SecureURL: "tls://" + loopback(secure), Certificate: NewCertificate(tb),
		tb: tb, dir: tb.TempDir(), denied: map[string]bool{},
	}
	m.Server = m.Certificate.Issue(tb)
	m.writeRules()
	writeFile(tb, m.dir, "passwords", passwordLine(Username)+passwordLine(observer))
	config := writeFile(tb, m.dir, "mosquitto.conf", fmt.Sprintf(mosquittoConfig,
		m.dir, strings.Join(settings, "\n"), open, secure, m.Certificate.CertFile, m.Server.CertFile, m.Server.KeyFile))
	m.process = newProcess(tb, "Mosquitto", m.dir, program, "-c", config)
	m.Start()
	return m
}

// With returns the same broker, reporting failures to a subtest.
func (m *Mosquitto) With(tb testing.TB) *Mosquitto {
	view := *m
	view.tb = tb
	return &view
}

// Start starts the broker again, on the same ports and with the same sessions.
func (m *Mosquitto) Start() {
	m.tb.Helper()
	m.process.start(m.tb, func() error {
		return errors.Join(
			listening(strings.TrimPrefix(m.URL, "tcp://")),
			listening(strings.TrimPrefix(m.SecureURL, "tls://")))
	})
}

// Stop shuts the broker down cleanly.
func (m *Mosquitto) Stop() {
	m.tb.Helper()
	m.process.stop(m.tb, syscall.SIGTERM)
}

// Kill ends the broker with SIGKILL. Mosquitto saves only at a Stop, so it
// forgets the subscribers and confirmed messages that came since.
func (m *Mosquitto) Kill() {
	m.tb.Helper()
	m.process.stop(m.tb, syscall.SIGKILL)
}

// DenyWrites refuses what anonymous clients publish to the topic filter, until
// AllowWrites. Connections stay open, and Subscribe is not affected.
func (m *Mosquitto) DenyWrites(filter string) {
	m.tb.Helper()
	m.denied[filter] = true
	m.reload()
}

// AllowWrites undoes DenyWrites.
func (m *Mosquitto) AllowWrites(filter string) {
	m.tb.Helper()
	delete(m.denied, filter)
	m.reload()
}

func (m *Mosquitto) writeRules() {
	var rules strings.Builder
	for filter := range m.denied {
		fmt.Fprintf(&rules, "topic deny %s\n", filter)
	}
	fmt.Fprintf(&rules, "topic #\nuser %s\ntopic #\nuser %s\ntopic #\n", Username, observer)
	writeFile(m.tb, m.dir, "rules", rules.String())
}

// reload puts the rules in force.
func (m *Mosquitto) reload() {
	m.tb.Helper()
	m.writeRules()
	if m.process.cmd == nil {
		return
	}
	reloads := func() int { return strings.Count(m.process.output(), "Reloading config") }
	before := reloads()
	must(m.tb, m.process.cmd.Process.Signal(syscall.SIGHUP))
	// The broker has one thread, so it serves nothing more until it has finished.
	waitFor(m.tb, "Mosquitto to reload", func() error {
		if reloads() == before {
			return errors.New("it has not logged a reload")
		}
		return nil
	})
}

// passwordLine gives a user Password, in Mosquitto's salted SHA-512 form.
func passwordLine(user string) string {
	salt := rand.Text()[:12]
	sum := sha512.Sum512([]byte(Password + salt))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("%s:$6$%s$%s\n", user, encode([]byte(salt)), encode(sum[:]))
}

// "user root" keeps a broker started by root from changing user, which would cut
// it off from its files and cancel its death with the test. Others ignore it.
const mosquittoConfig = `
user root
log_dest stderr
persistence true
persistence_location %[1]s/
max_queued_messages 10000000
allow_anonymous true
password_file %[1]s/passwords
acl_file %[1]s/rules
%[2]s

listener %[3]d 127.0.0.1

listener %[4]d 127.0.0.1
cafile %[5]s
certfile %[6]s
keyfile %[7]s
require_certificate true
`
