package identity

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"penstock/pkg/client"
)

const tokenPrefix = "penstock-join-"

// JoinToken lets one node become a component.
type JoinToken struct {
	// Component is the id of the node to be.
	Component uint64   `json:"id"`
	Kind      string   `json:"kind"`
	Parent    uint64   `json:"parent"`
	Addresses []string `json:"addresses"`
	// CA is the Fingerprint of the authority to trust.
	CA     []byte `json:"ca"`
	Secret string `json:"secret"`
	// Revoked has the Hash of each former key of the parent, whose holder must not be shown the secret.
	Revoked [][]byte `json:"revoked,omitempty"`
}

// Fingerprint stands for a PEM certificate.
func Fingerprint(cert string) []byte { return Hash(string(decodePEM(cert))) }

// Hash is what the model keeps of a secret.
func Hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// Encode gives the token as one word, which is safe in a shell.
func (t JoinToken) Encode() string {
	content, _ := json.Marshal(t) // plain fields always encode
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(content)
}

// ParseJoinToken reads what Encode gave.
func ParseJoinToken(text string) (t JoinToken, err error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), tokenPrefix)
	if !ok {
		return t, errors.New("that is not a join token: get one with `ctl token PATH`")
	}
	content, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(content, &t) != nil || t.Component == 0 || len(t.Addresses) == 0 {
		return t, errors.New("the join token is damaged or cut short: copy all that `ctl token PATH` prints")
	}
	return t, nil
}

// ClientTLS trusts the token's parent alone. The server sends the CA, of which the token has only the fingerprint.
func (t JoinToken) ClientTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: client.ServerName,
		InsecureSkipVerify: true, // VerifyConnection does it
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			ca := chain[len(chain)-1]
			if !slices.Equal(Hash(string(ca.Raw)), t.CA) {
				return ErrOtherSystem
			}
			roots := x509.NewCertPool()
			roots.AddCert(ca)
			if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, CurrentTime: timeless()}); err != nil {
				return err
			}
			return expect(chain[0], t.Parent, func(cert *x509.Certificate) bool { return Listed(cert, t.Revoked) })
		},
	}
}

func joinDigest(secret, address string) []byte { return Hash("join " + secret + " " + address) }

// SignJoin proves that a node holds its key. A used token serves again for the same key, whose public half anyone can see.
func SignJoin(privatePEM, secret, address string) ([]byte, error) {
	key, err := parseKey(privatePEM)
	if err != nil {
		return nil, err
	}
	return ecdsa.SignASN1(rand.Reader, key, joinDigest(secret, address))
}

// VerifyJoin checks what SignJoin gave.
func VerifyJoin(publicKey []byte, secret, address string, signature []byte) bool {
	parsed, _ := x509.ParsePKIXPublicKey(publicKey) // nil unless it is a key
	key, ok := parsed.(*ecdsa.PublicKey)
	return ok && ecdsa.VerifyASN1(key, joinDigest(secret, address), signature)
}
