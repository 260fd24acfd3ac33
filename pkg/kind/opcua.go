package kind

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// OpcUaInput subscribes to the variables of an OPC UA server.
type OpcUaInput struct {
	Common
	Endpoint string      `json:"endpoint" required:"true" doc:"Address of the server, as opc.tcp://host:port or opc.tcp://host:port/path."`
	Nodes    []OpcUaNode `json:"nodes" doc:"Variables to subscribe to."`
	Subtrees []OpcUaNode `json:"subtrees" doc:"Nodes below which every variable is subscribed to, with its browse path as its item's."`
	OpcUaSampling
	PublishingInterval      time.Duration `json:"publishing_interval" default:"500ms" min:"1ms" max:"1h" doc:"How often the server sends what it has sampled."`
	MaxItemsPerSubscription int           `json:"max_items_per_subscription" min:"0" doc:"Most variables in one subscription; 0 means as many as the server allows."`
	RescanInterval          time.Duration `json:"rescan_interval" default:"5m" min:"0s" doc:"How often to look for variables that are new or could not be subscribed to; 0s means only on connecting."`
	Timeout                 time.Duration `json:"timeout" default:"15s" min:"100ms" max:"10m" doc:"How long the server may take to answer before the connection counts as lost."`

	SecurityPolicy     string `json:"security_policy" default:"auto" enum:"auto,Aes256_Sha256_RsaPss,Aes128_Sha256_RsaOaep,Basic256Sha256,Basic256,Basic128Rsa15,None" doc:"Security policy; auto takes the first of the next three that the server offers, and never a weaker one."`
	SecurityMode       string `json:"security_mode" default:"SignAndEncrypt" enum:"SignAndEncrypt,Sign" doc:"What is done to messages, unless the policy is None."`
	ServerFingerprint  string `json:"server_fingerprint" doc:"SHA-256 of the server's certificate, as ctl check shows it; several are separated by commas."`
	ServerCA           string `json:"server_ca" doc:"Certificates, as PEM, that may have issued the server's, which must then be current and name the endpoint's host."`
	ClientCert         string `json:"client_cert" doc:"Certificate to show the server, as PEM; without it the host makes one, which ctl certificate exports."`
	ClientKey          string `json:"client_key" secret:"true" doc:"RSA key of client_cert, as PEM."`
	Username           string `json:"username" doc:"Name to log in with; anonymous when empty."`
	Password           string `json:"password" secret:"true" doc:"Password to log in with."`
	AllowPlainPassword bool   `json:"allow_plain_password" doc:"Sends the password even where neither the channel nor the server's login policy encrypts it."`
	Intake
}

// OpcUaNode maps a node to an item.
type OpcUaNode struct {
	Node     string         `json:"node" required:"true" doc:"Node id, such as ns=2;s=Pump1.Flow, or nsu=URI;i=7, which outlasts a renumbering of namespaces."`
	Item     string         `json:"item" doc:"Path of the item, or for a subtree of its root, absolute or relative to the input. By default a subtree's root is the input, and a node is named by its string id, or else by its browse name."`
	Sampling *OpcUaSampling `json:"sampling" doc:"Stands in for all of the input's sampling_interval, queue_size, deadband and deadband_type."`
}

// OpcUaSampling says which values the server reports.
type OpcUaSampling struct {
	SamplingInterval time.Duration `json:"sampling_interval" default:"250ms" min:"0s" max:"24h" doc:"How often the server samples a variable; 0s means as fast as it can."`
	QueueSize        int           `json:"queue_size" default:"100" min:"1" max:"1000000" doc:"Values of a variable that the server keeps until they are fetched; 1 asks for only the latest."`
	Deadband         float64       `json:"deadband" doc:"Change that a number must exceed to be reported."`
	DeadbandType     string        `json:"deadband_type" default:"absolute" enum:"absolute,percent" doc:"Whether deadband is in the value's units, or in percent of the variable's EURange."`
}

var (
	nodeIDForm      = regexp.MustCompile(`^(ns=\d{1,5};|nsu=[^;]+;)?(i=\d{1,10}|s=(?s:.+)|g=[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|b=[A-Za-z0-9+/]+=*)$`)
	fingerprintForm = regexp.MustCompile(`^[[:xdigit:]]{64}$`)
)

// CheckNodeID refuses a text that is no OPC UA node id on any server.
func CheckNodeID(id string) error {
	if !nodeIDForm.MatchString(id) {
		return fmt.Errorf("%.100q is not a node id, such as ns=2;s=Pump1.Flow, ns=2;i=7 or nsu=urn:plant;i=7", id)
	}
	return nil
}

// Validate checks the form of the id.
func (n OpcUaNode) Validate() error { return CheckNodeID(n.Node) }

// Validate checks the deadband's range.
func (s OpcUaSampling) Validate() error {
	if s.Deadband < 0 || s.DeadbandType == "percent" && s.Deadband > 100 {
		return errors.New("deadband must be at least 0, and in percent at most 100")
	}
	return nil
}

// Fingerprints gives those of ServerFingerprint in lower case, without colons and spaces.
func (o OpcUaInput) Fingerprints() []string {
	plain := strings.NewReplacer(":", "", " ", "").Replace(strings.ToLower(o.ServerFingerprint))
	return strings.FieldsFunc(plain, func(r rune) bool { return r == ',' })
}

// Validate refuses settings that no server could be reached with.
func (o OpcUaInput) Validate() error {
	address, err := url.Parse(o.Endpoint)
	switch {
	case err == nil && address.User != nil:
		return errors.New("endpoint holds a login: give it as username and password")
	case err != nil || address.Scheme != "opc.tcp" || address.Hostname() == "":
		return errors.New("endpoint must be of the form opc.tcp://host:port")
	case o.Password != "" && o.Username == "":
		return errors.New("password needs a username")
	case (o.ClientCert == "") != (o.ClientKey == ""):
		return errors.New("client_cert and client_key go together")
	case o.RescanInterval > 0 && o.RescanInterval < 100*time.Millisecond:
		return errors.New("rescan_interval must be 0s, or at least 100ms")
	}
	for _, fingerprint := range o.Fingerprints() {
		if !fingerprintForm.MatchString(fingerprint) {
			return errors.New("server_fingerprint must be a SHA-256, which has 64 hexadecimal digits: `ctl check` shows it beside the SHA-1 thumbprint")
		}
	}
	return o.OpcUaSampling.Validate()
}
