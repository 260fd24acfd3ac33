package kind

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// In a Permission, AnyUser stands for every user who reaches the broker, and OwnName for a level that is the user's name.
const (
	AnyUser = "*"
	OwnName = "{user}"
)

// Broker is an MQTT broker that stores its messages.
type Broker struct {
	Common
	Listen    string     `json:"listen" live:"true" default:"127.0.0.1:1883" doc:"Address for MQTT over TCP, as host:port; empty for none."`
	ListenTLS string     `json:"listen_tls" live:"true" doc:"Address for MQTT over TLS."`
	ListenWS  string     `json:"listen_ws" live:"true" doc:"Address for MQTT over WebSocket."`
	ListenWSS string     `json:"listen_wss" live:"true" doc:"Address for MQTT over WebSocket with TLS."`
	TLS       *ServerTLS `json:"tls" live:"true" doc:"Certificate to show; the node's own when left out."`
	Origins   []string   `json:"websocket_origins" live:"true" doc:"Hosts whose web pages may connect over WebSocket, such as hmi.example.com or *.example.com."`

	AllowAnonymous          bool         `json:"allow_anonymous" live:"true" doc:"Lets in clients that give no password."`
	AllowCleartextPasswords bool         `json:"allow_cleartext_passwords" live:"true" doc:"Takes logins without TLS from other machines too."`
	Permissions             []Permission `json:"permissions" live:"true" doc:"Topics that clients may use. For a client that any entry names, the entries replace the rights of its role."`

	Journal          BrokerJournal `json:"journal" live:"true" doc:"The broker's own log on disk, which holds its messages and sessions."`
	Node             int           `json:"node" default:"1" min:"1" doc:"Under the master, the number of the node that runs the broker and has its journal."`
	MaxPacketSize    Size          `json:"max_packet_size" live:"true" default:"1MiB" min:"1KiB" max:"64MiB" doc:"Largest packet that a client may send."`
	MaxSessions      int           `json:"max_sessions" live:"true" default:"20000" min:"1" doc:"Most clients, counting those that are away and have a session."`
	MaxTopics        int           `json:"max_topics" live:"true" default:"100000" min:"1" doc:"Most topics with stored messages."`
	MaxSessionExpiry time.Duration `json:"max_session_expiry" live:"true" default:"0s" min:"0s" doc:"Time after which the session of a client that is away ends at the latest; 0 means none."`
}

// BrokerJournal limits a broker's log.
type BrokerJournal struct {
	MaxSize  Size   `json:"max_size" default:"10GiB" min:"256KiB" doc:"Size at which the journal is full."`
	WhenFull string `json:"when_full" default:"refuse" enum:"refuse,drop_oldest" doc:"Whether a full journal refuses publishers, or purges the oldest messages of auto_purge topics early."`
}

// ServerTLS is a server's certificate.
type ServerTLS struct {
	Cert     string `json:"cert" doc:"Certificate and its chain, as PEM."`
	CertFile string `json:"cert_file" doc:"PEM file of the certificate and its chain."`
	Key      string `json:"key" secret:"true" doc:"Private key, as PEM."`
	KeyFile  string `json:"key_file" doc:"PEM file of the private key."`
}

// Identity gives the section in the form that package certs loads.
func (t ServerTLS) Identity() TLS {
	return TLS{Cert: t.Cert, CertFile: t.CertFile, Key: t.Key, KeyFile: t.KeyFile}
}

// Validate refuses half of a pair.
func (t ServerTLS) Validate() error {
	if t.Cert+t.CertFile == "" || t.Key+t.KeyFile == "" {
		return errors.New("a certificate and its key are both needed")
	}
	return t.Identity().Validate()
}

// Permission gives some clients some topics.
type Permission struct {
	Users     []string `json:"users" doc:"Names of users, or * for all who reach the broker and are not admins."`
	Anonymous bool     `json:"anonymous" doc:"Whether the entry is for clients with no login."`
	Publish   []string `json:"publish" doc:"Filters of the topics that they may publish to; a level {user} stands for the user's name."`
	Subscribe []string `json:"subscribe" doc:"Filters of the topics that they may receive."`
}

// Validate refuses an entry for nobody, and a bad filter.
func (p Permission) Validate() (err error) {
	if len(p.Users) == 0 && !p.Anonymous {
		return errors.New("an entry needs users, or anonymous")
	}
	for _, filter := range slices.Concat(p.Publish, p.Subscribe) {
		if p.Anonymous && strings.Contains(filter, OwnName) {
			return fmt.Errorf("an anonymous client has no name for the %s in %.64q", OwnName, filter)
		}
		err = cmp.Or(err, CheckFilter(filter))
	}
	return err
}

// Validate refuses an address that nothing could listen on.
func (b Broker) Validate() error {
	seen := map[string]bool{}
	for _, l := range [][2]string{{"listen", b.Listen}, {"listen_tls", b.ListenTLS}, {"listen_ws", b.ListenWS}, {"listen_wss", b.ListenWSS}} {
		name, address := l[0], l[1]
		if address == "" {
			continue
		}
		_, port, _ := net.SplitHostPort(address)
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
			return fmt.Errorf("%s must be host:port, such as 127.0.0.1:1883, and is %.64q", name, address)
		}
		if number != 0 && seen[address] {
			return fmt.Errorf("%s: another listener has %s already", name, address)
		}
		seen[address] = true
	}
	return nil
}
