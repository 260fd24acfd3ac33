//go:build cgo

package integration_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"penstock/integration/service"
	"penstock/integration/site"
)

// quickSession is the shortest for which a broker keeps a killed member's partitions.
const quickSession = `session.timeout.ms: "6000"`

// numbered sends the numbers from one to another, in turn to each partition. Random digits after the point keep a journal from compressing them.
func (in *intake) numbered(from, to, partitions int) {
	in.t.Helper()
	random := rand.New(rand.NewPCG(1, uint64(from)))
	var records []service.Record
	for n := from; n < to; n++ {
		records = append(records, service.Record{Partition: n % partitions, Value: fmt.Appendf(nil, "%d.%d", n, random.Uint64())})
	}
	in.producer.Send(records...)
}

// repeats fails unless each number below count was seen, and gives how many points were beyond those.
func (in *intake) repeats(count int) int {
	in.t.Helper()
	points, seen := in.drained(), make([]bool, count)
	for _, p := range points {
		var n int
		_, err := fmt.Sscanf(p, `v="%d.`, &n)
		must(in.t, err)
		seen[n] = true
	}
	if lost := slices.Index(seen, false); lost >= 0 {
		in.t.Fatalf("the number %d is lost; %d points arrived", lost, len(points))
	}
	return len(points) - count
}

func TestKafkaInputsShareAGroupAcrossHosts(t *testing.T) {
	t.Parallel()
	for name, protocol := range map[string]string{
		"eager": quickSession, "cooperative": quickSession + ", partition.assignment.strategy: cooperative-sticky",
		"assigned by the broker": "group.protocol: consumer",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const step = 4000
			in, first, second := startIntake(t, 4), corePath+"/In", connectorPath+"/In"
			in.joinCore()
			in.joinConnector()
			properties := "item: v, value_type: string, consumer_properties: {" + protocol + "}"
			sent := 0
			more := func() {
				in.numbered(sent, sent+step, 4)
				sent += step
			}
			in.add(first, properties)
			more()
			in.add(second, properties)
			more()
			in.awaitPartitions(second, 2)
			more()
			in.stop(in.connector)
			more()
			in.awaitPartitions(first, 4)
			must(t, in.connector.Start())
			in.awaitPartitions(second, 2)
			in.awaitCommitted(int64(sent))
			if repeats := in.repeats(sent); repeats > 0 {
				t.Errorf("rebalances and a clean stop repeated %d points", repeats)
			}

			if !strings.Contains(protocol, quickSession) { // the broker would wait 45 s for a killed member
				return
			}
			more()
			in.connector.Kill()
			more()
			in.awaitCommitted(int64(sent))
			must(t, in.connector.Start())
			if repeats := in.repeats(sent); repeats > step/2 {
				t.Errorf("a kill repeated %d points, more than were uncommitted", repeats)
			}
		})
	}
}

func TestKafkaInputRepeatsNothingAfterAKill(t *testing.T) {
	t.Parallel()
	const count, path = 9000, corePath + "/In"
	in := startIntake(t, 3)
	in.joinCore()
	in.add(path, "item: v, value_type: string, partitions: [0, 1, 2], commit_every: 1000000, commit_interval: 1h")
	for round := range 3 {
		in.numbered(round*count, (round+1)*count, 3)
		in.awaitInput(path, "some records", func(s intakeStatus) bool { return s.Input.Accepted > 0 })
		if committed := in.kafka.Committed(in.topic); committed > int64(round*count) {
			t.Errorf("%d records are committed before commit_every", committed)
		}
		in.core.Kill()
		must(t, in.core.Start())
	}
	in.awaitInput(path, "no lag", func(s intakeStatus) bool { return s.lags(0) })
	if repeats := in.repeats(3 * count); repeats > 0 {
		t.Errorf("%d points were repeated", repeats)
	}
	in.stop(in.core)
	in.awaitCommitted(3 * count)
}

func TestKafkaInputWaitsOutAFullJournal(t *testing.T) {
	t.Parallel()
	const count, full, other = 90_000, corePath + "/In", inputPath
	in := startIntake(t, 4)
	in.set(corePath, "journal.max_size=256KiB")
	in.must(in.Ctl("disable", seenPath))
	in.joinCore()
	in.numbered(0, count, 4)
	in.add(full, "item: v, value_type: string")
	status := in.awaitInput(full, "the full journal", func(s intakeStatus) bool {
		lag := s.Input.Kafka.Lag
		return s.State == "bad" && strings.Contains(s.LastError, "full") && lag != nil && *lag >= count-s.Input.Accepted
	})
	if committed := in.kafka.Committed(in.topic); committed > int64(status.Input.Accepted) {
		t.Errorf("%d records are committed, and %d journaled", committed, status.Input.Accepted)
	}

	// It still takes part in a rebalance.
	in.add(other, "item: v, value_type: string")
	in.awaitPartitions(other, 2)
	in.awaitPartitions(full, 2)
	in.must(in.Ctl("enable", seenPath))
	in.awaitCommitted(count)
	t.Logf("%d points were repeated", in.repeats(count))
}

func TestKafkaInputReportsRecordsDeletedWhileItWaits(t *testing.T) {
	t.Parallel()
	const count, path = 90_000, corePath + "/In"
	in := startIntake(t, 1)
	in.set(corePath, "journal.max_size=256KiB")
	in.must(in.Ctl("disable", seenPath))
	in.joinCore()
	in.numbered(0, count, 1)
	in.add(path, "item: v, value_type: string")
	in.awaitInput(path, "the full journal", func(s intakeStatus) bool { return strings.Contains(s.LastError, "full") })
	in.kafka.DeleteRecords(in.topic, count-1)
	in.must(in.Ctl("enable", seenPath))
	in.awaitInput(path, "each record to be read or missed", func(s intakeStatus) bool {
		return s.Input.Accepted+s.Input.Kafka.Missed == count && s.warns("were deleted") && s.State == "good"
	})
}

// It stops the cluster, so it runs alone.
func TestKafkaInputMarksItsItemsWhileTheClusterIsAway(t *testing.T) {
	in, other := startIntake(t, 1), startIntake(t, 1)
	in.add(inputPath, "item: v")
	other.add(inputPath, "item: v")
	in.send("1")
	in.wantSeen("v=1")
	other.awaitPartitions(inputPath, 1)
	in.kafka.Kill()
	other.stop(other.Master) // promptly, although it cannot leave its group
	in.awaitInput(inputPath, "the loss", func(s intakeStatus) bool { return s.State == "bad" && !s.Input.Connected && s.Input.Kafka.Lag == nil })
	in.await(seenPath, "the bad point", func(s site.Status) bool { return s.Ledger.Accepted == 2 })
	in.kafka.Start()
	in.send("2")
	in.wantSeen("v=1", "v=bad", "v=2")
	in.awaitInput(inputPath, "the connection", func(s intakeStatus) bool { return s.State == "good" && s.lags(0) })
}
