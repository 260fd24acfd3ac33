package node_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"penstock/pkg/client"
)

func TestASimulatorReportsTheGapThatAFullJournalMakes(t *testing.T) {
	const simulator, scans = line + "/Sim", 40
	s := newSite(t, `local iter = ...
		for saf_id, _, v in iter() do
			if type(v) == "number" then print(v) end
			iter:ack(saf_id)
		end`, "enabled=false")
	s.ctl("set", line, "journal.max_size=256KiB")
	noise, random := make([]byte, 16<<10), rand.NewChaCha8([32]byte{})
	var err error
	for c := s.client(line); err == nil; err = c.Push(t.Context(), client.Point{Item: "noise", Value: noise}) {
		_, _ = random.Read(noise)
	}
	s.contains(err.Error(), "the journal is full")
	s.ctl("create", "Simulator", simulator, "items=1", "interval=10ms", "pattern=counter", fmt.Sprint("scans=", scans))
	warns := func(start string) func() bool {
		return func() bool {
			return slices.ContainsFunc(s.status(simulator).Warnings, func(w string) bool {
				return strings.HasPrefix(w, start) && strings.Contains(w, "not taken from") && strings.Contains(w, "the journal is full")
			})
		}
	}
	await(s, "the warning of an open gap", true, warns("open gap: "))
	expect(s, "the state", s.status(simulator).State, "bad")

	s.ctl("enable", buffer)
	s.awaitPrinted(buffer, numbers(1, scans)...)
	await(s, "the warning of a closed gap", true, warns("gap: "))
	expect(s, "the number of warnings", len(s.awaitState(simulator, "good").Warnings), 1)
	s.contains(s.ctl("status", simulator), "points not taken from")
}
