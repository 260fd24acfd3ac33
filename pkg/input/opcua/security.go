package opcua

import (
	"cmp"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uapolicy"
)

// door is an endpoint, with the way to log in there.
type door struct {
	*ua.EndpointDescription
	token *ua.UserTokenPolicy
}

func policyName(uri string) string { return strings.TrimPrefix(uri, ua.SecurityPolicyURIPrefix) }

func modeName(mode ua.MessageSecurityMode) string {
	return strings.TrimPrefix(mode.String(), "MessageSecurityMode")
}

func describeEndpoint(e *ua.EndpointDescription) string {
	if e.SecurityPolicyURI == ua.SecurityPolicyURINone {
		return "None"
	}
	return fmt.Sprintf("%s (%s)", policyName(e.SecurityPolicyURI), modeName(e.SecurityMode))
}

func describeEndpoints(offered []*ua.EndpointDescription) string {
	var all []string
	for _, e := range offered {
		all = append(all, describeEndpoint(e))
	}
	slices.Sort(all)
	return cmp.Or(strings.Join(slices.Compact(all), ", "), "no endpoint")
}

func (d door) String() string {
	if d.token.TokenType == ua.UserTokenTypeUserName {
		return "logged in, with security " + describeEndpoint(d.EndpointDescription)
	}
	return "anonymous, with security " + describeEndpoint(d.EndpointDescription)
}

func (d door) secure() bool { return d.SecurityPolicyURI != ua.SecurityPolicyURINone }

func (d door) tokenPolicy() string { return cmp.Or(d.token.SecurityPolicyURI, d.SecurityPolicyURI) }

func (d door) encryptsPassword() bool {
	return d.token.TokenType == ua.UserTokenTypeUserName && d.tokenPolicy() != ua.SecurityPolicyURINone
}

// needsTrust reports whether anything is encrypted to the server's certificate.
func (d door) needsTrust() bool { return d.secure() || d.encryptsPassword() }

// choose never takes less than the settings ask for, since anyone could have sent the list.
func (s *source) choose(offered []*ua.EndpointDescription) (door, error) {
	policies, mode := []string{s.spec.SecurityPolicy}, s.spec.SecurityMode
	switch s.spec.SecurityPolicy {
	case "auto":
		policies = []string{"Aes256_Sha256_RsaPss", "Aes128_Sha256_RsaOaep", "Basic256Sha256"}
	case "None":
		mode = "None"
	}
	var refusal error
	for _, policy := range policies {
		for _, e := range offered {
			if e.SecurityPolicyURI != ua.SecurityPolicyURIPrefix+policy || modeName(e.SecurityMode) != mode {
				continue
			}
			d, err := s.chooseToken(e)
			if err == nil {
				return d, nil
			}
			refusal = cmp.Or(refusal, err)
		}
	}
	return door{}, cmp.Or(refusal, fmt.Errorf("the server offers %s, and security_policy %s with security_mode %s allows none of that: set them to one that it offers",
		describeEndpoints(offered), s.spec.SecurityPolicy, s.spec.SecurityMode))
}

func (s *source) chooseToken(e *ua.EndpointDescription) (door, error) {
	wanted, refusal := ua.UserTokenTypeAnonymous, errors.New("the server takes no anonymous clients: set username and password")
	if s.spec.Username != "" {
		wanted, refusal = ua.UserTokenTypeUserName, errors.New("the server takes no login by username with this security policy")
	}
	var plain door
	for _, token := range e.UserIdentityTokens {
		switch d := (door{e, token}); {
		case token.TokenType != wanted:
		case wanted == ua.UserTokenTypeAnonymous, d.encryptsPassword() && slices.Contains(uapolicy.SupportedPolicies(), d.tokenPolicy()):
			return d, nil
		case !d.encryptsPassword():
			plain = d
		}
	}
	if plain.token == nil {
		return door{}, refusal
	} else if e.SecurityMode != ua.MessageSecurityModeSignAndEncrypt && !s.spec.AllowPlainPassword {
		return door{}, errors.New("the password would cross the network unencrypted: use a security_policy with SignAndEncrypt, or set allow_plain_password")
	}
	return plain, nil
}

func fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

func describeCertificate(cert *x509.Certificate) string {
	return fmt.Sprintf("%.200q, valid until %s, SHA-1 thumbprint %X", cert.Subject.String(), cert.NotAfter.Format(time.DateOnly), uapolicy.Thumbprint(cert.Raw))
}

// checkServer gives the server's certificate if it is trusted. A fingerprint vouches for it whatever its dates and names.
func (s *source) checkServer(e *ua.EndpointDescription) (*x509.Certificate, error) {
	chain, err := x509.ParseCertificates(e.ServerCertificate)
	if err != nil {
		return nil, fmt.Errorf("the server's certificate cannot be read: %w", err)
	} else if len(chain) == 0 {
		return nil, errors.New("the server shows no certificate")
	}
	cert := chain[0]
	if _, ok := cert.PublicKey.(*rsa.PublicKey); !ok {
		return nil, errors.New("the server's certificate has no RSA key")
	}
	pinned, why := s.spec.Fingerprints(), "is not trusted yet"
	if slices.Contains(pinned, fingerprint(cert)) {
		return cert, nil
	} else if len(pinned) > 0 {
		why = "is not the one in server_fingerprint"
	}
	if s.spec.ServerCA != "" {
		if err = s.checkIssuer(chain); err == nil {
			return cert, nil
		}
		why = fmt.Sprintf("does not pass with server_ca (%v)", err)
	}
	return nil, fmt.Errorf("the server's certificate %s: %s. If the server itself shows the same, trust it: ctl set %s server_fingerprint=%s",
		why, describeCertificate(cert), shellWord(s.object.Path), fingerprint(cert))
}

func (s *source) checkIssuer(chain []*x509.Certificate) error {
	address, err := url.Parse(s.spec.Endpoint)
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{DNSName: address.Hostname(), Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	if !options.Roots.AppendCertsFromPEM([]byte(s.spec.ServerCA)) {
		return errors.New("it holds no certificate as PEM")
	}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	_, err = chain[0].Verify(options)
	return err
}

// shellWord quotes a path for a command that is meant to be pasted.
func shellWord(path string) string {
	if strings.Trim(strings.ToLower(path), "abcdefghijklmnopqrstuvwxyz0123456789/_-.") == "" {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
