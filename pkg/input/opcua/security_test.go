package opcua

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/kind"
)

func TestNothingWeakerThanTheSettingsIsChosen(t *testing.T) {
	endpoint := func(policy, mode, tokenPolicy string) *ua.EndpointDescription {
		return &ua.EndpointDescription{
			SecurityPolicyURI: ua.SecurityPolicyURIPrefix + policy, SecurityMode: ua.MessageSecurityModeFromString(mode),
			UserIdentityTokens: []*ua.UserTokenPolicy{{TokenType: ua.UserTokenTypeUserName, SecurityPolicyURI: ua.SecurityPolicyURIPrefix + tokenPolicy}},
		}
	}
	type endpoints = []*ua.EndpointDescription
	weak := endpoints{endpoint("None", "None", "None"), endpoint("Basic256", "SignAndEncrypt", "None"), endpoint("Basic256Sha256", "Sign", "None")}
	for _, c := range []struct {
		policy, mode, user string
		allowPlain         bool
		offered            endpoints
		want               string
	}{
		{"auto", "SignAndEncrypt", "ann", false, weak, "allows none of that"},
		{"auto", "SignAndEncrypt", "ann", false, append(weak, endpoint("Basic256Sha256", "SignAndEncrypt", "None")), "security Basic256Sha256 (SignAndEncrypt)"},
		{"Basic256", "SignAndEncrypt", "", false, weak, "takes no anonymous clients"},
		{"auto", "Sign", "ann", false, weak, "would cross the network unencrypted"},
		{"None", "SignAndEncrypt", "ann", false, weak, "would cross the network unencrypted"},
		{"None", "SignAndEncrypt", "ann", true, weak, "logged in, with security None"},
		{"None", "Sign", "ann", true, endpoints{endpoint("None", "None", "Unknown")}, "takes no login by username"},
	} {
		s := &source{spec: &kind.OpcUaInput{SecurityPolicy: c.policy, SecurityMode: c.mode, Username: c.user, AllowPlainPassword: c.allowPlain}}
		door, err := s.choose(c.offered)
		got := fmt.Sprint(err)
		if err == nil {
			got = door.String()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s gave %q, want %q", c.policy, c.mode, got, c.want)
		}
	}
}
