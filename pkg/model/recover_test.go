package model_test

import (
	"fmt"
	"testing"
	"time"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// restored gives a master from the system's present state. Each key makes another.
func (s *system) restored(key int) *system {
	r, c := &system{s.Tree, s.t}, command(nil)
	c.Body = &nodev1.Command_Recover{Recover: &nodev1.Recover{Address: "new:7420", Key: fmt.Append(nil, key)}}
	r.do(c)
	return r
}

func TestASecondRestoreOfABackupKnowsTheIDsOfTheFirstAsLost(t *testing.T) {
	const late, newcomer, later = plant + "/Late", plant + "/Newcomer", plant + "/Later"
	backup := newSite(t)
	// One of the two has skipped more. With one pair of keys in 32 their leases overlap, which nothing can mend.
	for key := range 2 {
		first, second := backup.restored(key), backup.restored(1-key)
		first.do(change(put(late, "Archive", ""), put(newcomer, "Connector", "")))
		equal(t, paths(second.LostSince(first.Tree)), []string{late, newcomer})
		for path, kind := range map[string]string{late: "Archive", newcomer: "Connector"} {
			again := put(path, kind, "")
			again.Id = first.id(path)
			second.do(change(again))
		}
		second.do(change(put(later, "Connector", "")))
		equal(t, second.id(later) >= model.LeaseEnd(second.id(newcomer)), true)
		gone := second.id(later)
		second.do(change(remove(later, false)))
		equal(t, second.Lost(gone), false)
	}
}

func TestWhatARestoreBringsBackIsInDoubtUntilItIsEdited(t *testing.T) {
	s := newSite(t)
	equal(t, s.InDoubt(s.Get(store)).IsZero(), true)
	s = s.restored(0)
	equal(t, s.InDoubt(s.Get(store)).Sub(noon).Round(time.Second), 7*24*time.Hour)
	s.do(change(set(store, `{"description":"checked"}`)))
	equal(t, s.InDoubt(s.Get(store)).IsZero(), true)
}
