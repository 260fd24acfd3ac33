package flow

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// frameSize is where a data frame is closed, so that flows take turns on a link.
const frameSize = 128 << 10

// liveFrameSize is that for live points under newest first, which later ones cannot overtake.
const liveFrameSize = 16 << 10

// stream sends one generation of a flow.
type stream struct {
	sender     *sender
	host       uint64
	generation uint64
	reader     *journal.Reader
	skip       journal.Ranges // what the store has already
	position   uint64
	walk       *walk  // in place of skip and position, under newest first
	credit     amount // only as far as the acks that freed it are durable
	sent       amount

	data     *pb.Data
	dataSize int

	codec   vqt.Codec
	split   vqt.Batch // the record being sent in pieces
	splitID uint64

	// Live frames overtake backlog, so each has its own definitions.
	live, backlog definitions
	seed          maphash.Seed
	items         []uint64
	itemsPrefix   []byte // of the last block whose items were looked at
	itemsRevision uint64
	itemsListed   uint64
	itemsBacklog  bool
}

func newStream(x *sender, o orders) *stream {
	j := x.source.Journal
	s := &stream{
		sender: x, host: o.target.Host, generation: o.generation,
		reader: j.Reader(x.store), skip: j.Completed(x.store, o.open.Received),
		data: &pb.Data{}, seed: maphash.MakeSeed(),
	}
	if o.open.NewestFirst {
		s.walk = &walk{done: s.skip, live: rewinder{reader: s.reader}, backlog: rewinder{reader: j.Reader(x.store)}}
	}
	return s
}

func (s *stream) close() {
	s.reader.Close()
	if s.walk != nil {
		s.walk.backlog.reader.Close()
	}
}

// pump sends up to one frame, and says whether more could follow at once.
func (s *stream) pump(granted, reserve amount) (more bool, err error) {
	defer s.flush()
	s.credit = s.credit.least(granted) // a window that shrank
	add, spared, limit := s.addOldest, amount{}, frameSize
	if s.walk != nil {
		if add = s.addNewest; !s.walk.plan(s.sender.source.Journal, s.sender.store, granted.minus(s.sent)) {
			return false, nil
		}
		if s.data.Backlog = !s.walk.isLive; s.data.Backlog {
			spared = reserve
		} else {
			limit = liveFrameSize
		}
	}
	for s.dataSize < limit {
		if used := s.sent.plus(spared); !s.credit.minus(used).admits() {
			if !granted.minus(used).admits() {
				return false, nil
			}
			// New credit waits for its acks to be synced, so that a crash repeats one window at most.
			s.flush()
			if err := s.sender.source.Journal.Flush(); err != nil {
				return false, err
			}
			s.credit = granted
		}
		if err := add(s.credit.minus(s.sent).minus(spared)); errors.Is(err, io.EOF) {
			return s.walk != nil, nil // which has other gaps to look at
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// addOldest adds as much of the next record as is wanted and has room.
func (s *stream) addOldest(room amount) error {
	first, end := s.skip.Gap(s.position)
	found, err := s.reader.Find(first)
	if err != nil {
		return err
	}
	if found.Record == nil {
		end = min(end, found.Position)
		err = s.lose(first, end)
	} else {
		_, end, err = s.add(found, first, min(end, found.End()), room)
	}
	if err == nil {
		s.position = end
	}
	return err
}

// add adds what has room of a record's positions from first up to end, and gives those that it is done with.
func (s *stream) add(found journal.Found, first, end uint64, room amount) (from, to uint64, err error) {
	block := vqt.Block(found.Payload)
	if whole := measure(block); end-first < found.Count || whole.points > room.points || whole.size > room.size {
		if s.splitID != found.FirstId || uint64(s.split.Len()) != found.Count { // compaction may lengthen a record
			s.split.Reset()
			if s.codec.Decode(block, &s.split) != nil {
				return first, end, s.lose(first, end)
			}
			s.splitID = found.FirstId
		}
		rest := s.split.Slice(int(first-found.Position), int(end-found.Position))
		if s.walk != nil {
			rest = tail(rest, room)
			first = end - uint64(rest.Len())
		} else {
			rest = rest.Slice(0, max(1, rest.Fit(int(room.points), int(room.size))))
		}
		block = s.codec.Encode(rest)
	}
	size := measure(block)
	ids := journal.IDsOf(found.Record).Slice(first-found.Position, first-found.Position+uint64(size.points))
	s.define(block, ids.First)
	s.data.Blocks = append(s.data.Blocks, &pb.Block{Epoch: found.Epoch, FirstId: ids.First, Gaps: ids.Gaps, Position: first, Via: found.Via, Points: block})
	s.dataSize += int(size.memory)
	s.sent = s.sent.plus(size)
	return first, first + uint64(size.points), nil
}

// lose passes over positions that the journal no longer holds. Those never acknowledged are a loss.
func (s *stream) lose(first, end uint64) error {
	_, err := s.sender.source.Journal.Drop(s.sender.store, first, end, "the journal is damaged")
	return err
}

// define adds the definitions that the store lacks for a block.
func (s *stream) define(block vqt.Block, id uint64) {
	catalog := s.sender.source.Catalog
	revision, listed := catalog.Revision(id), catalog.Listed()
	if s.itemsPrefix != nil && revision == s.itemsRevision && listed == s.itemsListed && s.data.Backlog == s.itemsBacklog && bytes.HasPrefix(block, s.itemsPrefix) {
		return
	}
	s.items, s.itemsPrefix = block.Items(s.items[:0])
	s.itemsRevision, s.itemsListed, s.itemsBacklog = revision, listed, s.data.Backlog
	defined := &s.live
	if s.data.Backlog {
		defined = &s.backlog
	}
	for _, prpID := range s.items {
		told := defined.at(prpID)
		if told.known && told.revision == revision && (!told.unlisted || prpID >= listed) {
			continue
		}
		item := catalog.Describe(prpID, id)
		encoded, _ := proto.Marshal(item) // if it fails, so does sending
		before, unlisted := *told, item.Properties == "" && prpID >= listed
		if *told = (definition{true, unlisted, revision, maphash.Bytes(s.seed, encoded)}); before.known && before.digest == told.digest {
			continue
		}
		if len(s.data.Blocks) > 0 || s.dataSize >= frameSize {
			s.flush()
		}
		s.data.Items = append(s.data.Items, item)
		s.dataSize += len(encoded)
	}
}

func (s *stream) flush() {
	if len(s.data.Items)+len(s.data.Blocks) > 0 {
		s.sender.source.Network.SendFlow(s.host, &pb.Flow{Store: s.sender.store, Generation: s.generation, Body: &pb.Flow_Data{Data: s.data}})
		s.data, s.dataSize = &pb.Data{Backlog: s.data.Backlog}, 0
	}
}
