// Package registrytest is a Schema Registry for tests, written from the
// reference of Confluent's REST API. It holds Avro schemas in memory, and keeps
// each subject backward compatible, as a real one does by default.
package registrytest

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/twmb/avro"

	"penstock/pkg/kind"
)

// Options are a server's settings. The zero value asks for no login and no TLS.
type Options struct {
	Username, Password string
	// FirstID is the id of the first schema, or 1 if it is 0.
	FirstID int
	TLS     *tls.Config
}

// Server is a running registry.
type Server struct {
	URL     string
	options Options

	mu             sync.Mutex
	schemas        []*avro.Schema   // by id, from FirstID
	subjects       map[string][]int // the ids of the versions
	down, readOnly bool
}

// failure is the body of an error. The first three digits of its code are the HTTP status.
type failure struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

// Start serves on loopback until the test ends.
func Start(tb testing.TB, options Options) *Server {
	options.FirstID = max(options.FirstID, 1)
	s := &Server{options: options, subjects: map[string][]int{}}
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) any{
		"GET /subjects":                              func(*http.Request) any { return s.names() },
		"POST /subjects/{subject}":                   s.lookUp,
		"POST /subjects/{subject}/versions":          s.register,
		"GET /subjects/{subject}/versions/{version}": s.version,
		"GET /schemas/ids/{id}":                      s.schema,
		"/":                                          func(*http.Request) any { return failure{404, "Not found"} },
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { reply(w, s.guard(r, answer)) })
	}
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.TLS = options.TLS; server.TLS != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	tb.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Settings are a client's, less any certificates.
func (s *Server) Settings() kind.SchemaRegistry {
	return kind.SchemaRegistry{URL: s.URL, Username: s.options.Username, Password: s.options.Password}
}

// SetDown makes every request fail as if the registry's store were out of reach, or ends that.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// SetReadOnly denies the permission to register, or grants it again.
func (s *Server) SetReadOnly(readOnly bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readOnly = readOnly
}

// Delete removes a subject. Its schemas keep their ids.
func (s *Server) Delete(subject string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.subjects, subject)
}

// Subjects lists the subjects by name.
func (s *Server) Subjects() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names()
}

func (s *Server) names() []string {
	return append([]string{}, slices.Sorted(maps.Keys(s.subjects))...)
}

func (s *Server) guard(r *http.Request, answer func(*http.Request) any) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch name, password, _ := r.BasicAuth(); {
	case s.down:
		return failure{50001, "Error in the backend data store"}
	case s.options.Username != "" && (name != s.options.Username || password != s.options.Password):
		return failure{401, "Unauthorized"}
	}
	return answer(r)
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	if f, failed := body.(failure); failed {
		status, _ := strconv.Atoi(strconv.Itoa(f.Code)[:3])
		w.WriteHeader(status)
	}
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

// posted gives the schema in a request, or nil, and its id, or 0.
func (s *Server) posted(r *http.Request) (*avro.Schema, int) {
	var body struct{ Schema string }
	if json.NewDecoder(r.Body).Decode(&body) != nil {
		return nil, 0
	}
	parsed, err := avro.Parse(body.Schema)
	if err != nil {
		return nil, 0
	}
	// Spacing and the order of keys make no new schema, but a logical type or a default does.
	same := func(other *avro.Schema) bool { return respell(other.String()) == respell(body.Schema) }
	if i := slices.IndexFunc(s.schemas, same); i >= 0 {
		return parsed, s.options.FirstID + i
	}
	return parsed, 0
}

func respell(text string) string {
	var value any
	_ = json.Unmarshal([]byte(text), &value) // it parsed as a schema
	spelt, _ := json.Marshal(value)
	return string(spelt)
}

func (s *Server) register(r *http.Request) any {
	subject := r.PathValue("subject")
	parsed, id := s.posted(r)
	versions := s.subjects[subject]
	switch {
	case s.readOnly:
		return failure{40301, "User is denied operation Write on the subject"}
	case parsed == nil:
		return failure{42201, "Invalid schema"}
	case slices.Contains(versions, id):
		return map[string]int{"id": id}
	case len(versions) > 0:
		if err := avro.CheckCompatibility(s.schemas[versions[len(versions)-1]-s.options.FirstID], parsed); err != nil {
			return failure{409, "Incompatible schema: " + err.Error()}
		}
	}
	if id == 0 {
		id, s.schemas = s.options.FirstID+len(s.schemas), append(s.schemas, parsed)
	}
	s.subjects[subject] = append(versions, id)
	return map[string]int{"id": id}
}

func (s *Server) lookUp(r *http.Request) any {
	_, id := s.posted(r)
	subject := r.PathValue("subject")
	return s.describe(subject, slices.Index(s.subjects[subject], id)+1, failure{40403, "Schema not found"})
}

func (s *Server) version(r *http.Request) any {
	subject := r.PathValue("subject")
	version, _ := strconv.Atoi(r.PathValue("version"))
	if version == -1 || r.PathValue("version") == "latest" {
		version = len(s.subjects[subject])
	}
	return s.describe(subject, version, failure{40402, "Version not found"})
}

func (s *Server) describe(subject string, version int, otherwise failure) any {
	versions := s.subjects[subject]
	switch {
	case versions == nil:
		return failure{40401, "Subject not found"}
	case version < 1 || version > len(versions):
		return otherwise
	}
	id := versions[version-1]
	return map[string]any{"subject": subject, "version": version, "id": id, "schema": s.schemas[id-s.options.FirstID].String()}
}

func (s *Server) schema(r *http.Request) any {
	id, _ := strconv.Atoi(r.PathValue("id"))
	if id -= s.options.FirstID; id < 0 || id >= len(s.schemas) {
		return failure{40403, "Schema not found"}
	}
	return map[string]string{"schema": s.schemas[id].String()}
}
