package opcua

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"penstock/pkg/journal"
	"penstock/pkg/model"
)

// identity is what an input shows its server.
type identity struct {
	cert *x509.Certificate
	key  *rsa.PrivateKey
}

// ClientCertificate gives an input's certificate as DER. The object must have its secrets.
func (in *Input) ClientCertificate(o *model.Object) ([]byte, error) {
	self, err := in.source(o).identity()
	if err != nil {
		return nil, err
	}
	return self.cert.Raw, nil
}

func (s *source) identity() (identity, error) {
	if s.spec.ClientCert != "" {
		self, err := parseIdentity([]byte(s.spec.ClientCert), []byte(s.spec.ClientKey))
		if err != nil {
			return self, fmt.Errorf("client_cert and client_key: %w", err)
		}
		return self, nil
	}
	// Each input has its own, so that nobody who may create an input gets another's access.
	name := fmt.Sprint(s.object.ID, ".pem")
	both, err := loadOrCreate(s.in.keys, name, func() ([]byte, error) { return newIdentity(s.object) })
	var self identity
	if err == nil {
		self, err = parseIdentity(both, both)
	}
	if err != nil {
		return self, fmt.Errorf("the client certificate in %s: %w", filepath.Join(s.in.keys, name), err)
	}
	return self, nil
}

func parseIdentity(cert, key []byte) (identity, error) {
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return identity{}, err
	}
	private, ok := pair.PrivateKey.(*rsa.PrivateKey)
	if !ok {
		return identity{}, errors.New("the key must be an RSA key")
	} else if len(pair.Leaf.URIs) == 0 {
		return identity{}, errors.New("the certificate needs the application's URI among its subject alternative names")
	}
	return identity{pair.Leaf, private}, nil
}

// loadOrCreate holds a lock, since a new input and a request for its certificate may both find none.
func loadOrCreate(folder, name string, create func() ([]byte, error)) ([]byte, error) {
	dir, err := journal.MakeDir(folder)
	if err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(folder, "lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	content, err := os.ReadFile(filepath.Join(folder, name))
	if errors.Is(err, fs.ErrNotExist) {
		if content, err = create(); err == nil {
			err = journal.WriteFile(dir, name, content)
		}
	}
	return content, err
}

// newIdentity makes a self-signed application instance certificate and its key, as PEM.
func newIdentity(o *model.Object) ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048) // the one size that every policy takes
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: fmt.Sprintf("Penstock %.40s", o.Name()), Organization: []string{"Penstock"}},
		URIs:    []*url.URL{{Scheme: "urn", Opaque: "penstock:" + rand.Text()}},
		// The clocks of gateways and controllers are often far off.
		NotBefore: time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2049, 12, 31, 0, 0, 0, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageContentCommitment | x509.KeyUsageKeyEncipherment |
			x509.KeyUsageDataEncipherment | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	if host, err := os.Hostname(); err == nil {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})...), err
}
