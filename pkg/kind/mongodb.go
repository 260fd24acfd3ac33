package kind

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// MongoDB is where an archive keeps its points, in place of its host's disk.
type MongoDB struct {
	URI         string `json:"uri" required:"true" doc:"Connection string without a login, such as mongodb://a:27017,b:27017/?replicaSet=rs0."`
	Database    string `json:"database" default:"penstock" doc:"Database of the collections."`
	Collection  string `json:"collection" default:"history" doc:"Name that the archive's collections start with; each archive needs its own."`
	Username    string `json:"username" doc:"Name to log in with."`
	Password    string `json:"password" secret:"true" doc:"Password to log in with."`
	TLS         *TLS   `json:"tls" doc:"Certificates; setting any turns TLS on, as tls=true in the uri does."`
	BatchPoints int    `json:"batch_points" default:"1000000" min:"1" max:"50000000" doc:"Points that gather in the log before they are filed in buckets; each takes about 70 bytes of memory."`
}

// Validate never quotes the uri, which may hold a password. It refuses options that
// would weaken a write, or use the host's files or identity.
func (m MongoDB) Validate() error {
	scheme, rest, _ := strings.Cut(m.URI, "://")
	_, query, _ := strings.Cut(rest, "?")
	options, err := url.ParseQuery(query)
	switch {
	case scheme != "mongodb" && scheme != "mongodb+srv" || err != nil:
		return errors.New("uri must be a connection string, such as mongodb://a:27017,b:27017/?replicaSet=rs0")
	case strings.Contains(rest, "@"):
		return errors.New("uri is shown to viewers, so give the login as username and password")
	case m.Password != "" && m.Username == "":
		return errors.New("password needs a username")
	case m.Database == "" || strings.ContainsAny(m.Database, "/\\. \"$\x00") || m.Collection == "" || strings.ContainsAny(m.Collection, "$\x00"):
		return errors.New(`database and collection need names without $, and database without /, \, ., " or a space too`)
	}
	allowed := []string{"replicaSet", "directConnection", "loadBalanced", "authSource", "authMechanism", "tls", "ssl", "appName", "compressors", "connectTimeoutMS"}
	for name, values := range options {
		// Connection strings that hosted services hand out have these two.
		if pair := strings.ToLower(name + "=" + strings.Join(values, ",")); pair == "w=majority" || pair == "retrywrites=true" {
			continue
		} else if !slices.ContainsFunc(allowed, func(known string) bool { return strings.EqualFold(known, name) }) {
			return fmt.Errorf("uri may not set %.40q, only %s", name, strings.Join(allowed, ", "))
		} else if strings.EqualFold(name, "authMechanism") && (len(values) > 1 || !slices.Contains([]string{"SCRAM-SHA-256", "SCRAM-SHA-1", "MONGODB-X509", "PLAIN"}, values[0])) {
			return errors.New("uri's authMechanism must be SCRAM-SHA-256, SCRAM-SHA-1, MONGODB-X509 or PLAIN")
		}
	}
	return nil
}
