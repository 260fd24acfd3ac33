package api

import (
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/identity"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

func TestARecoveredMasterRefusesMembersThatItNeverKnew(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	apply := func(tree *model.Tree, command *nodev1.Command) (*model.Tree, uint64) {
		tree, result, err := model.Apply(tree, command)
		check(err)
		return tree, result.Node
	}
	invite := func(tree *model.Tree, secret string) (*model.Tree, uint64) {
		issue := &nodev1.IssueJoin{Component: model.MasterID, TokenHash: []byte(secret), Expires: timestamppb.Now()}
		return apply(tree, &nodev1.Command{Body: &nodev1.Command_IssueJoin{IssueJoin: issue}})
	}
	authority, err := identity.NewAuthority()
	check(err)
	key, err := identity.NewKey()
	check(err)
	public, err := identity.PublicKey(key)
	check(err)

	lagging, first := apply(model.Empty(), &nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{Address: "first:1", Key: []byte("key")}}})
	lagging, invited := invite(lagging, "a")
	_, unheardOf := invite(lagging, "b")
	recovered, _ := apply(lagging, &nodev1.Command{Body: &nodev1.Command_Recover{Recover: &nodev1.Recover{Member: first}}})
	for _, member := range []uint64{invited, unheardOf} {
		text, err := authority.Issue(member, model.MasterID, public, "other:1", time.Now())
		check(err)
		block, _ := pem.Decode([]byte(text))
		cert, err := x509.ParseCertificate(block.Bytes)
		check(err)
		if before, after := mayVote(lagging, cert), mayVote(recovered, cert); !before || after {
			t.Errorf("member %d is let in: %v before the recovery, %v after", member, before, after)
		}
	}
}
