package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/archive"
	"penstock/pkg/archive/archivetest"
	"penstock/pkg/archive/embedded"
	"penstock/pkg/archive/mirror"
	"penstock/pkg/journal"
	"penstock/pkg/journal/crashfs"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// The archive is older than all nodes, as the built-in ones are.
const (
	archiveID = 1
	a, b, c   = 11, 12, 13
)

// master is nodes whose calls reach each other in memory.
type master struct {
	t       *testing.T
	memory  int64
	archive uint64

	mu      sync.Mutex
	members []mirror.Member
	changed chan struct{}
	disks   map[uint64]*crashfs.Disk
	copies  map[uint64]*mirror.Copies
	cut     map[uint64]bool
}

func newMaster(t *testing.T, memory int64, ids ...uint64) *master {
	m := &master{t: t, memory: memory, archive: archiveID, disks: map[uint64]*crashfs.Disk{}, copies: map[uint64]*mirror.Copies{}, cut: map[uint64]bool{}, changed: make(chan struct{})}
	for _, id := range ids {
		m.add(id)
	}
	return m
}

func (m *master) locked(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *master) add(id uint64) {
	m.locked(func() {
		m.members = append(m.members, mirror.Member{ID: id, Name: fmt.Sprint("node ", id), Voter: true})
		close(m.changed)
		m.changed = make(chan struct{})
	})
	m.start(id, crashfs.New(id))
}

// start replaces a node's process, after a power cut.
func (m *master) start(id uint64, disk *crashfs.Disk) {
	disk.PowerCut()
	folder := disk.Mount()
	m.locked(func() {
		m.disks[id], m.copies[id] = disk, &mirror.Copies{
			Self: id, Log: slog.New(slog.DiscardHandler),
			Folder: func(uint64) (journal.FS, error) { return folder, nil },
			Floor:  func(uint64) int64 { return 1 << 20 },
			Members: func() (members []mirror.Member) {
				m.locked(func() { members = append(members, m.members...) })
				return members
			},
			Changed: func() (changed <-chan struct{}) {
				m.locked(func() { changed = m.changed })
				return changed
			},
			Peer: func(to uint64) pb.MirrorServiceClient { return pb.NewMirrorServiceClient(wire{m: m, from: id, to: to}) },
		}
	})
}

func (m *master) setCut(id uint64, cut bool) { m.locked(func() { m.cut[id] = cut }) }

type wire struct {
	grpc.ClientConnInterface
	m        *master
	from, to uint64
}

func (w wire) Invoke(ctx context.Context, method string, args, reply any, _ ...grpc.CallOption) (err error) {
	var to *mirror.Copies
	var cut bool
	if w.m.locked(func() { to, cut = w.m.copies[w.to], w.m.cut[w.from] || w.m.cut[w.to] }); cut {
		return errors.New("out of reach")
	}
	var answer proto.Message
	switch req := proto.Clone(args.(proto.Message)).(type) {
	case *pb.Ballot:
		answer, err = to.Promise(ctx, req)
	case *pb.StockRequest:
		answer, err = to.Stock(ctx, req)
	case *pb.AdoptRequest:
		answer, err = to.Adopt(ctx, req)
	case *pb.FilePiece:
		if path.Base(method) == "ReadPiece" {
			answer, err = to.ReadPiece(ctx, req)
		} else {
			answer, err = to.WritePiece(ctx, req)
		}
	}
	if err == nil {
		proto.Merge(reply.(proto.Message), answer)
	}
	return err
}

func (m *master) open(id uint64) (*mirror.Archive, error) {
	return m.copies[id].Open(m.t.Context(), m.archive, embedded.Options{Memory: func() int64 { return m.memory }, Log: slog.New(slog.DiscardHandler)})
}

func (m *master) lead(id uint64) *mirror.Archive {
	m.t.Helper()
	leader, err := m.open(id)
	m.check(err)
	m.t.Cleanup(func() { _ = leader.Close() }) // its disk may be dead
	return leader
}

func (m *master) check(err error) {
	if m.t.Helper(); err != nil {
		m.t.Fatal(err)
	}
}

func (m *master) refused(err error, cause string) {
	if m.t.Helper(); err == nil || !strings.Contains(err.Error(), cause) {
		m.t.Fatalf("got %v, want %q", err, cause)
	}
}

func (m *master) write(leader *mirror.Archive, w *archive.Write) error {
	ctx, cancel := context.WithTimeout(m.t.Context(), 3*time.Second)
	defer cancel()
	return leader.Write(ctx, w)
}

func TestContractWithANewLeaderAtEachOpening(t *testing.T) {
	archivetest.Run(t, func(t *testing.T) archivetest.Open {
		m, turn := newMaster(t, 64<<10, a, b, c), uint64(0)
		return func() (archive.Backend, error) {
			if m.setCut(a+(turn+1)%3, false); turn > 0 { // the last leader's disk is out of reach
				m.setCut(a+(turn+2)%3, true)
			}
			turn++
			id := a + (turn+2)%3
			leader, err := m.open(id)
			for filled := turn > 1 || err != nil; !filled; { // as before a node is made a voter
				filled = m.copies[id].Spare(t.Context(), id)
			}
			return leader, err
		}
	})
}

func TestNoAcknowledgedPointIsLostOrRepeated(t *testing.T) {
	for seed := range uint64(25) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m, j := newMaster(t, 1000, a, b, c), archivetest.Journal{Source: 1, Epoch: 1, Points: archivetest.Plant(random, 2, 1000, 0)}
			// Deposed leaders go on writing, and what they acknowledge counts.
			leaders, acked := []*mirror.Archive{m.lead(a)}, 0
			for acked < len(j.Points)-30 {
				switch id := a + random.Uint64N(3); random.IntN(12) {
				case 0:
					m.start(id, m.disks[id])
				case 1:
					m.disks[id].FailAt(1+random.IntN(30), []crashfs.Fault{crashfs.IOError, crashfs.ShortWrite, crashfs.PowerCut}[random.IntN(3)])
				case 2:
					m.setCut(id, true)
				case 3, 4:
					m.setCut(id, false)
				case 5, 6:
					if leader, err := m.open(id); err == nil {
						t.Cleanup(func() { _ = leader.Close() })
						leaders = append(leaders, leader)
					}
				}
				end := acked + 1 + random.IntN(30)
				if m.write(leaders[max(0, len(leaders)-1-random.IntN(5)/4)], j.Write(acked, end)) == nil {
					acked = end
				}
			}
			for _, leader := range leaders {
				_ = leader.Close()
			}
			for id := range m.disks {
				m.disks[id].Intercept(nil)
				m.start(id, m.disks[id])
				m.setCut(id, false)
			}
			// Any one disk may be lost.
			m.start(a+seed%3, crashfs.New(seed))
			leader := m.lead(a + random.Uint64N(3))
			m.check(m.write(leader, j.Write(acked, len(j.Points))))
			archivetest.Holds(t, leader, j.Points)
		})
	}
}

func TestAWriteWaitsForMostCopies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, j := newMaster(t, 1<<20, a, b, c), archivetest.Journal{}
		leader, w := m.lead(a), j.Add(vqt.Point{Item: 1})
		synctest.Wait()
		m.setCut(b, true)
		m.disks[c].SetFree(1000)
		for range 2 { // the second adds nothing to the leader's copy
			m.refused(m.write(leader, w), "deadline")
		}
		m.refused(leader.Trouble(), "node 12 is behind: out of reach; the copy on node 13 is behind: the disk has less free space")
		if m.copies[a].Spare(t.Context(), c) || m.copies[a].CaughtUp(t.Context(), b) {
			t.Error("a copy that is behind counts")
		}
		m.setCut(b, false)
		m.check(errors.Join(m.write(leader, w), leader.Trouble()))
		if !m.copies[a].Spare(t.Context(), c) || m.copies[a].Spare(t.Context(), b) || len(leader.Warnings()) != 1 {
			t.Errorf("with one copy behind, the warnings are %q", leader.Warnings())
		}
	})
}

func TestNodesWithNoCopyDoNotOutvoteTheOneThatHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, j := newMaster(t, 1<<20, a), archivetest.Journal{}
		m.check(m.write(m.lead(a), j.Add(vqt.Point{Item: 1})))
		m.setCut(a, true)
		m.add(b)
		m.add(c)
		_, err := m.open(b)
		m.refused(err, "node 11: out of reach; node 12 has no copy yet")
		m.setCut(a, false)
		archivetest.Holds(t, m.lead(b), j.Points)
	})
}

func TestAWipedNodeDoesNotSideWithOneThatIsBehind(t *testing.T) {
	for _, id := range []uint64{archiveID, c + 1} { // older and younger than the nodes
		synctest.Test(t, func(t *testing.T) {
			m, j := newMaster(t, 1<<20, a, b, c), archivetest.Journal{}
			m.archive = id
			leader := m.lead(a)
			synctest.Wait()
			m.setCut(c, true)
			m.check(errors.Join(m.write(leader, j.Add(vqt.Point{Item: 1})), leader.Close()))
			m.start(a, crashfs.New(1))
			m.setCut(b, true)
			m.setCut(c, false)
			_, err := m.open(c)
			m.refused(err, "node 11 has no copy yet; node 12: out of reach")
			m.setCut(b, false)
			archivetest.Holds(t, m.lead(c), j.Points)
		})
	}
}

func TestANewArchiveOpensWhileANodeIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMaster(t, 1<<20, a, b, c)
		m.archive = c + 1
		m.setCut(c, true)
		m.check(m.write(m.lead(a), new(archivetest.Journal).Add(vqt.Point{Item: 1})))
	})
}

func TestADamagedCopyIsMendedFromAnother(t *testing.T) {
	for _, ending := range []string{"manifest", embedded.LogEnding} {
		synctest.Test(t, func(t *testing.T) {
			m, j := newMaster(t, 1<<20, a, b, c), archivetest.Journal{}
			leader := m.lead(a)
			m.check(errors.Join(m.write(leader, j.Add(vqt.Point{Item: 1})), m.write(leader, j.Add(vqt.Point{Item: 2})), leader.Close()))
			for name := range m.disks[a].Files() {
				if strings.HasSuffix(name, ending) {
					m.check(m.disks[a].FlipBit(name, 130))
				}
			}
			m.start(a, m.disks[a])
			leader = m.lead(a)
			archivetest.Holds(t, leader, j.Points)
			m.check(leader.Trouble())
		})
	}
}

func TestAPieceNamesOnlyAFileOfTheArchive(t *testing.T) {
	m := newMaster(t, 1, a, b)
	piece := &pb.FilePiece{Ballot: &pb.Ballot{Archive: archiveID, Number: 1}, File: &pb.ArchiveFile{Name: "../node.json", Size: 1}, Data: []byte{1}}
	_, err := m.copies[b].ReadPiece(t.Context(), piece)
	m.refused(err, "is no file of an archive")
	_, err = m.copies[b].WritePiece(t.Context(), piece)
	m.refused(err, "is no file of an archive")
}
