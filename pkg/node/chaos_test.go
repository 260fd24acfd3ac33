package node_test

import (
	"fmt"
	"math/rand/v2"
	"path"
	"testing"

	"penstock/integration/history"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

// copyEach passes points on to an item of its host, so that whatever it repeats shows downstream under new ids.
const copyEach = `
local iter = ...
local copy = "copies/" .. syslib.getobject(iter.compoid).ObjectName
for saf_id, _, v, q, t in iter() do
  syslib.setvalue(copy, v, q, t)
  iter:ack(saf_id)
end`

// copies gives the readings up to count as copyEach writes those from a source.
func copies(source string, count int) []client.Point {
	points := witness.Readings(0, count)
	for i := range points {
		points[i].Item = path.Base(source)
	}
	return points
}

func TestNothingIsLostOrRepeatedThroughRestartsAndEditsUnderLoad(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { chaos(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

// chaos lets the checker see points again, as it must when it moves or stops
// suppressing acks. The copying buffer may repeat nothing.
func chaos(t *testing.T, random *rand.Rand) {
	const name = "the checker"
	s, checker := newWatched(t), master+"/Checker"
	s.ctl("set", buffer, "script="+copyEach)
	messages := s.addWatched(checker, "limits.call_items=37", "custom.properties.lines=20")
	s.Watch(name, witness.Store{Messages: messages, Ledger: func() (history.Ledger, error) { return s.currentLedger(checker) }})
	s.ctl("set", plant, `data_store_sets=[{"name": "cloud", "stores": ["`+buffer+`", "`+checker+`"]}, {"name": "copies", "stores": ["`+checker+`"]}]`)
	s.ctl("create", "Folder", plant+"/copies", "archive=copies")
	s.ctl("create", "Item", plant+"/temperature", "archive=cloud")
	s.ctl("set", line, "journal.max_size=256KiB") // so that segments come and go

	// Each is pushed to the other's node, which passes it on.
	loads := map[string]*witness.Load{}
	for node, source := range map[string]string{plant: line, line: plant} {
		loads[source] = s.StartLoad(s.client(node), witness.Target{Source: source, Stores: []string{name}}, 1)
	}

	components := []string{master, plant, line}
	for step := range 24 {
		component, store := components[random.IntN(3)], []string{buffer, checker}[random.IntN(2)]
		switch random.IntN(7) {
		case 0:
			s.stop(component)
			s.start(component)
			s.awaitState(line, "good")
		case 1:
			s.ctl("set", store, fmt.Sprint("limits.max_items=", 50+random.IntN(500)), fmt.Sprint("processing.parallel=", random.IntN(2) == 0))
		case 2:
			s.ctl("disable", store)
			s.ctl("enable", store)
		case 3:
			s.ctl("set", checker, "processing.suppress_acks=true")
			s.ctl("set", checker, "processing.suppress_acks=false")
		default:
			moved := fmt.Sprint(component, "/Checker", step)
			s.ctl("mv", checker, moved)
			checker = moved
		}
	}

	total := 0
	for source, load := range loads {
		count := load.Stop()
		s.Expect(plant, []string{name}, witness.Recorded(copies(source, count))...)
		total += count
	}
	s.awaitLedger(buffer, delivered(total))
	s.Verify(name, history.Allow{Repeats: history.Any})
	checkRanks(s, messages())
}

// checkRanks demands that iter.state went with the acks, so that the script's count says which point it has.
func checkRanks(s *watched, messages []string) {
	ranks, counts := map[history.Receipt]uint64{}, map[string]uint64{}
	for _, message := range messages {
		lines, err := witness.Parse(message)
		s.check(err)
		for _, l := range lines {
			if ranks[l.Receipt] == 0 {
				counts[l.Source]++
				ranks[l.Receipt] = counts[l.Source]
			}
			if l.Rank != ranks[l.Receipt] {
				s.t.Fatalf("iter.state counts %v as point %d, not %d", l.Point, l.Rank, ranks[l.Receipt])
			}
		}
	}
}
