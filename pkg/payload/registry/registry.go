// Package registry is a client of the Confluent Schema Registry's REST API.
package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/sink/certs"
)

const (
	mediaType = "application/vnd.schemaregistry.v1+json"
	timeout   = 30 * time.Second
	maxAnswer = 8 << 20

	maxReferences = 100
)

// Refusal is a registry's answer other than success.
type Refusal struct {
	// Status is HTTP's, and Code the registry's own, such as 40401.
	Status  int    `json:"-"`
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string {
	cause := http.StatusText(r.Status)
	switch r.Status {
	case http.StatusUnauthorized:
		cause = "the login was refused"
	case http.StatusForbidden:
		cause = "the login lacks permission"
	case http.StatusConflict:
		cause = "the schema is incompatible with the subject's earlier one"
	case http.StatusUnprocessableEntity:
		cause = "the schema was rejected"
	}
	if r.Message == "" {
		return fmt.Sprintf("%s (HTTP %d)", cause, r.Status)
	}
	return fmt.Sprintf("%s (HTTP %d): %.500q", cause, r.Status, r.Message)
}

// Client talks to one registry. It caches nothing, and is safe for concurrent use.
type Client struct {
	settings kind.SchemaRegistry
	http     *http.Client
}

// New reads the files that the settings name, and does not connect.
func New(settings kind.SchemaRegistry) (*Client, error) {
	conf, err := certs.Config(settings.TLS)
	if err != nil {
		return nil, fmt.Errorf("schema registry: tls: %w", err)
	}
	return &Client{settings, &http.Client{
		Timeout:   timeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: conf, IdleConnTimeout: timeout},
		// A redirect would take the login elsewhere, or turn a POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close releases the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// ID gives the id of an Avro schema under a subject. It registers the schema
// only if the subject lacks it, so a login that may only read is enough otherwise.
func (c *Client) ID(ctx context.Context, subject, schema string) (uint32, error) {
	var answer struct {
		ID *uint32 `json:"id"`
	}
	path := "/subjects/" + url.PathEscape(subject)
	body, _ := json.Marshal(map[string]string{"schema": schema}) // strings always encode
	err := c.call(ctx, http.MethodPost, path, body, &answer)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Status == http.StatusNotFound {
		err = c.call(ctx, http.MethodPost, path+"/versions", body, &answer)
	}
	if err == nil && answer.ID == nil {
		err = errors.New("the answer has no id")
	}
	if err != nil {
		return 0, fmt.Errorf("schema registry %s, subject %q: %w", c.settings.URL, subject, err)
	}
	return *answer.ID, nil
}

// ErrNoSchema says that the registry works, and has no Avro schema with an id.
var ErrNoSchema = errors.New("the schema registry has no such Avro schema")

// stored is a schema as the registry gives it.
type stored struct {
	Schema     string      `json:"schema"`
	Type       string      `json:"schemaType"`
	References []reference `json:"references"`
}

type reference struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Schema gives the texts of the schemas that an id's schema refers to, each after those that it needs, and last its own.
func (c *Client) Schema(ctx context.Context, id uint32) ([]string, error) {
	const schemaNotFound = 40403 // a 404 without it is a proxy's, or that of a wrong address
	texts, err := c.fetch(ctx, fmt.Sprintf("/schemas/ids/%d", id), nil, map[reference]bool{})
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Code == schemaNotFound {
		err = ErrNoSchema
	}
	if err != nil {
		return nil, fmt.Errorf("schema registry %s, id %d: %w", c.settings.URL, id, err)
	}
	return texts, nil
}

func (c *Client) fetch(ctx context.Context, path string, texts []string, seen map[reference]bool) ([]string, error) {
	var answer stored
	err := c.call(ctx, http.MethodGet, path, nil, &answer)
	switch {
	case err != nil:
		return nil, err
	case answer.Schema == "":
		return nil, errors.New("the answer has no schema")
	case answer.Type != "" && answer.Type != "AVRO":
		return nil, fmt.Errorf("%w: its type is %.20q", ErrNoSchema, answer.Type)
	}
	for _, r := range answer.References {
		if seen[r] {
			continue
		}
		if seen[r] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("%w: it refers to more than %d others", ErrNoSchema, maxReferences)
		}
		path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(r.Subject), r.Version)
		if texts, err = c.fetch(ctx, path, texts, seen); err != nil {
			return nil, err
		}
	}
	return append(texts, answer.Schema), nil
}

// Probe tries the address and the login, and changes nothing.
func (c *Client) Probe(ctx context.Context) error {
	if err := c.call(ctx, http.MethodGet, "/subjects?limit=1", nil, new([]string)); err != nil {
		return fmt.Errorf("schema registry %s: %w", c.settings.URL, err)
	}
	return nil
}

func (c *Client) call(ctx context.Context, method, path string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.settings.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", mediaType+", application/json")
	request.Header.Set("Content-Type", mediaType)
	if c.settings.Username != "" {
		request.SetBasicAuth(c.settings.Username, c.settings.Password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return errors.Unwrap(err) // a *url.Error, which would repeat the address
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode != http.StatusOK {
		refusal := &Refusal{Status: response.StatusCode}
		_ = decoder.Decode(refusal) // a proxy's page has only its status to tell
		return refusal
	}
	if err := decoder.Decode(answer); err != nil {
		return fmt.Errorf("the answer is not a schema registry's: %w", err)
	}
	return nil
}
