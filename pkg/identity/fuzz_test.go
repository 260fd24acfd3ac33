package identity_test

import (
	"bytes"
	"strings"
	"testing"

	"penstock/pkg/identity"
)

func FuzzJoinToken(f *testing.F) {
	whole := identity.JoinToken{Component: 1 << 40, Kind: "Connector", Parent: 1 << 32, Addresses: []string{"127.0.0.1:7420"}, CA: identity.Hash("ca"), Secret: "s"}.Encode()
	for _, seed := range []string{whole, " " + whole + "\r\n", whole[:len(whole)-3], "penstock-join-", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, err := identity.ParseJoinToken(text)
		if err != nil {
			if !strings.Contains(err.Error(), "ctl token") {
				t.Fatalf("the error does not say what to do: %v", err)
			}
			return
		}
		word := token.Encode()
		again, err := identity.ParseJoinToken(word)
		if err != nil || token.Component == 0 || again.Encode() != word || again.Secret != token.Secret || !bytes.Equal(again.CA, token.CA) {
			t.Fatalf("%+v came back as %+v, %v", token, again, err)
		}
		if _, err := identity.ParseJoinToken(word[:len(word)-1]); err == nil {
			t.Fatal("a token that was cut short passed")
		}
	})
}
