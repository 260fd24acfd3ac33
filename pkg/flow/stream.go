package flow

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"

	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// frameSize is where a data frame is closed, so that flows take turns on a link.
const frameSize = 128 << 10

// stream sends one generation of a flow.
type stream struct {
	sender     *sender
	host       uint64
	generation uint64
	reader     *journal.Reader
	skip       journal.Ranges // what the store has already
	position   uint64
	credit     amount // only as far as the acks that freed it are durable
	sent       amount

	data     *pb.Data
	dataSize int

	codec   vqt.Codec
	split   vqt.Batch // the record being sent in pieces
	splitID uint64

	defined       map[uint64]definition
	seed          maphash.Seed
	items         []uint64
	itemsPrefix   []byte // of the last block whose items were looked at
	itemsRevision uint64
}

// definition stands for what the store was told about an item.
type definition struct{ revision, digest uint64 }

func newStream(x *sender, o orders) *stream {
	j := x.source.Journal
	return &stream{
		sender: x, host: o.target.Host, generation: o.generation,
		reader: j.Reader(x.store), skip: j.Completed(x.store, o.open.Received),
		data: &pb.Data{}, defined: map[uint64]definition{}, seed: maphash.MakeSeed(),
	}
}

// pump sends up to one frame, and says whether more could follow at once.
func (s *stream) pump(granted amount) (more bool, err error) {
	defer s.flush()
	s.credit = s.credit.least(granted) // a window that shrank
	for s.dataSize < frameSize {
		if !s.credit.minus(s.sent).admits() {
			if !granted.minus(s.sent).admits() {
				return false, nil
			}
			// New credit waits for its acks to be synced, so that a crash repeats one window at most.
			s.flush()
			if err := s.sender.source.Journal.Flush(); err != nil {
				return false, err
			}
			s.credit = granted
		}
		if err := s.addBlock(); errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// addBlock adds as much of the next record as is wanted and has credit.
func (s *stream) addBlock() error {
	first, end := s.skip.Gap(s.position)
	found, err := s.reader.Find(first)
	if err != nil {
		return err
	}
	if found.Record == nil {
		return s.lose(first, min(end, found.Position))
	}
	end = min(end, found.End())
	room, block := s.credit.minus(s.sent), vqt.Block(found.Payload)
	if whole := measure(block); end-first < found.Count || whole.points > room.points || whole.size > room.size {
		if s.splitID != found.FirstId || uint64(s.split.Len()) != found.Count { // compaction may lengthen a record
			s.split.Reset()
			if s.codec.Decode(block, &s.split) != nil {
				return s.lose(first, end)
			}
			s.splitID = found.FirstId
		}
		rest := s.split.Slice(int(first-found.Position), int(end-found.Position))
		block = s.codec.Encode(rest.Slice(0, max(1, rest.Fit(int(room.points), int(room.size)))))
	}
	size := measure(block)
	ids := journal.IDsOf(found.Record).Slice(first-found.Position, first-found.Position+uint64(size.points))
	s.define(block, ids.First)
	s.data.Blocks = append(s.data.Blocks, &pb.Block{Epoch: found.Epoch, FirstId: ids.First, Gaps: ids.Gaps, Position: first, Via: found.Via, Points: block})
	s.dataSize += int(size.memory)
	s.position, s.sent = first+uint64(size.points), s.sent.plus(size)
	return nil
}

// lose passes over positions that the journal no longer holds. Those never acknowledged are a loss.
func (s *stream) lose(first, end uint64) error {
	if _, err := s.sender.source.Journal.Drop(s.sender.store, first, end, "the journal is damaged"); err != nil {
		return err
	}
	s.position = end
	return nil
}

// define adds the definitions that the store lacks for a block.
func (s *stream) define(block vqt.Block, id uint64) {
	catalog := s.sender.source.Catalog
	revision := catalog.Revision(id)
	if s.itemsPrefix != nil && revision == s.itemsRevision && bytes.HasPrefix(block, s.itemsPrefix) {
		return
	}
	s.items, s.itemsPrefix = block.Items(s.items[:0])
	s.itemsRevision = revision
	for _, prpID := range s.items {
		told, known := s.defined[prpID]
		if known && told.revision == revision {
			continue
		}
		item := catalog.Describe(prpID, id)
		digest := maphash.Comparable(s.seed, [2]string{item.Path, item.Properties})
		s.defined[prpID] = definition{revision, digest}
		if known && told.digest == digest {
			continue
		}
		if len(s.data.Blocks) > 0 || s.dataSize >= frameSize {
			s.flush()
		}
		s.data.Items = append(s.data.Items, item)
		s.dataSize += len(item.Path) + len(item.Properties)
	}
}

func (s *stream) flush() {
	if len(s.data.Items)+len(s.data.Blocks) > 0 {
		s.sender.source.Network.SendFlow(s.host, &pb.Flow{Store: s.sender.store, Generation: s.generation, Body: &pb.Flow_Data{Data: s.data}})
		s.data, s.dataSize = &pb.Data{}, 0
	}
}
