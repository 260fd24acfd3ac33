package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "penstock/proto/penstock/journal/v1"
)

// FormatVersion is the version of the files that docs/journal.md describes.
const FormatVersion = 1

const (
	fileMagic      = "PENSTOCK"
	fileHeaderSize = int64(len(fileMagic) + 4)

	frameMagic      = "\xf5PS\xc1"
	frameHeaderSize = 12 // magic, length, checksum

	// padding is not zero, which is what a disk shows of a write that it lost.
	padding = "~"

	readAhead = 64 << 10
)

func fileHeader() []byte { return binary.LittleEndian.AppendUint32([]byte(fileMagic), FormatVersion) }

// checksum covers a frame's place too, so that no copy of a frame, such as one inside a user's bytes, passes for one.
func checksum(file uint64, offset int64, body []byte) uint32 {
	place := uint32(file)*0x9e3779b1 + uint32(offset)
	return crc32.Update(place, crc32.MakeTable(crc32.Castagnoli), body)
}

// appendFrame adds the frame for a message that will stand at an offset of a file.
func appendFrame(dst []byte, file uint64, offset int64, message proto.Message) ([]byte, error) {
	start := len(dst)
	dst = append(append(dst, frameMagic...), make([]byte, 8)...)
	dst, err := proto.MarshalOptions{}.MarshalAppend(dst, message)
	if err != nil {
		return nil, err
	}
	body := dst[start+frameHeaderSize:]
	binary.LittleEndian.PutUint32(dst[start+4:], uint32(len(body)))
	binary.LittleEndian.PutUint32(dst[start+8:], checksum(file, offset, body))
	return dst, nil
}

// appendCommit adds a commit that will stand at an offset of a segment, as one frame for each record.
func appendCommit(dst []byte, segment uint64, offset int64, commit *pb.Commit) (_ []byte, err error) {
	start, part, rest := len(dst), &pb.Commit{Acks: commit.Acks, Notes: commit.Notes}, commit.Records
	for {
		own := min(1, len(rest))
		part.Records, rest = rest[:own], rest[own:]
		part.Back, part.More = int64(len(dst)-start), len(rest) > 0
		if dst, err = appendFrame(dst, segment, offset+part.Back, part); err != nil || !part.More {
			return dst, err
		}
		part = &pb.Commit{}
	}
}

// scanner reads the frames of one file in order.
type scanner struct {
	file   File
	name   string
	number uint64
	offset int64  // where the next frame should start
	ahead  []byte // the bytes from offset on, as far as they are read
	memory []byte
	// sought, if set, is bytes without which a frame is of no use, and is not decoded.
	sought []byte
}

func openScanner(fs FS, name string, number uint64, flags int) (*scanner, error) {
	file, err := fs.Open(name, flags)
	if err != nil {
		return nil, err
	}
	return &scanner{file: file, name: name, number: number, offset: fileHeaderSize}, nil
}

// checkFormat refuses a file of a later version, and gives its size. A header that is
// short or damaged is no reason to give up: the frames have their own checksums.
func (s *scanner) checkFormat() (size int64, err error) {
	header := make([]byte, fileHeaderSize)
	if _, err := s.file.ReadAt(header, 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	version := binary.LittleEndian.Uint32(header[len(fileMagic):])
	flipped := bits.OnesCount32(version^FormatVersion) == 1 // no later version is numbered so
	if bytes.HasPrefix(header, []byte(fileMagic)) && version > FormatVersion && !flipped {
		return 0, fmt.Errorf("it has format version %d, and this program reads up to %d: upgrade it", version, FormatVersion)
	}
	return s.file.Size()
}

// next reads the next intact frame that ends by limit, or gives io.EOF. It says how many bytes it passed over.
func (s *scanner) next(limit int64, into proto.Message) (skipped int64, err error) {
	start := s.offset
	for {
		body, err := s.frame(limit)
		if skipped = s.offset - start; err != nil {
			return skipped, err
		}
		if body != nil {
			if s.advance(frameHeaderSize + len(body)); !bytes.Contains(body, s.sought) {
				return skipped, nil
			}
			return skipped, proto.Unmarshal(body, into)
		}
		if at := bytes.IndexByte(s.ahead[1:], frameMagic[0]); at >= 0 {
			s.advance(1 + at)
		} else {
			s.advance(len(s.ahead))
		}
	}
}

// frame gives the body of the frame at the offset, or nil if there is none.
func (s *scanner) frame(limit int64) ([]byte, error) {
	if err := s.fill(frameHeaderSize, limit); err != nil {
		return nil, err
	}
	size := frameHeaderSize + int64(binary.LittleEndian.Uint32(s.ahead[4:]))
	if string(s.ahead[:4]) != frameMagic || s.offset+size > limit {
		return nil, nil
	}
	if err := s.fill(size, limit); err != nil {
		return nil, err
	}
	body := s.ahead[frameHeaderSize:size]
	if binary.LittleEndian.Uint32(s.ahead[8:]) != checksum(s.number, s.offset, body) {
		return nil, nil
	}
	return body, nil
}

func (s *scanner) advance(n int) { s.offset, s.ahead = s.offset+int64(n), s.ahead[n:] }

func (s *scanner) fill(need, limit int64) error {
	if int64(len(s.ahead)) >= need {
		return nil
	}
	if s.offset+need > limit {
		return io.EOF
	}
	want := min(max(need, readAhead), limit-s.offset)
	if int64(cap(s.memory)) > 4*max(want, readAhead) {
		s.memory = nil
	}
	s.memory = slices.Grow(s.memory[:0], int(want))[:want]
	n, err := s.file.ReadAt(s.memory, s.offset)
	if s.ahead = s.memory[:n]; int64(n) >= need {
		return nil
	}
	return err
}
