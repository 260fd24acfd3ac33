package embedded

import (
	"encoding/binary"
	"errors"
	"os"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/journal"
	pb "penstock/proto/penstock/node/v1"
)

// A record starts with its content's length, the checksum of that, and the content's checksum.
// Both start from the file's name, so that no point's bytes can pass for a record.
const headerSize = 12

// recordFile is a log or a file of names, open for appending.
type recordFile struct {
	journal.File
	name   string
	size   int64
	buffer []byte
}

func createRecordFile(folder journal.FS, ending string) (*recordFile, error) {
	name := newName(ending)
	f, err := folder.Open(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	return &recordFile{File: f, name: name}, err
}

func (f *recordFile) append(record *pb.ArchiveRecord) error {
	const keptBuffer = 1 << 20
	framed, err := proto.MarshalOptions{}.MarshalAppend(append(f.buffer[:0], make([]byte, headerSize)...), record)
	if err != nil {
		return err
	}
	if cap(framed) <= keptBuffer {
		f.buffer = framed
	}
	seed := checksum(0, []byte(f.name))
	binary.LittleEndian.PutUint32(framed, uint32(len(framed)-headerSize))
	binary.LittleEndian.PutUint32(framed[4:], checksum(seed, framed[:4]))
	binary.LittleEndian.PutUint32(framed[8:], checksum(seed, framed[headerSize:]))
	if _, err := f.WriteAt(framed, f.size); err != nil {
		return err
	}
	f.size += int64(len(framed))
	return nil
}

// recordAt gives the content of the record that some bytes start with, if they do.
func recordAt(seed uint32, rest []byte) (content []byte, ok bool) {
	if len(rest) < headerSize || checksum(seed, rest[:4]) != binary.LittleEndian.Uint32(rest[4:]) {
		return nil, false
	}
	end := headerSize + int64(binary.LittleEndian.Uint32(rest))
	if end > int64(len(rest)) {
		return nil, false
	}
	return rest[headerSize:end], checksum(seed, rest[headerSize:end]) == binary.LittleEndian.Uint32(rest[8:])
}

// replay visits each whole record of a file. It gives their size, and that of the damage between
// them. Bytes after the last are no damage, since a crash may have cut a write short.
func replay(folder journal.FS, name string, visit func(*pb.ArchiveRecord) error) (whole, damage int64, err error) {
	rest, err := ReadFile(folder, name)
	seed, skipped := checksum(0, []byte(name)), int64(0)
	for len(rest) > 0 && err == nil {
		content, ok := recordAt(seed, rest)
		if !ok {
			rest, skipped = rest[1:], skipped+1
			continue
		}
		rest, whole, damage = rest[headerSize+len(content):], whole+int64(headerSize+len(content)), skipped
		record := &pb.ArchiveRecord{}
		if err = proto.Unmarshal(content, record); err == nil {
			err = visit(record)
		}
	}
	return whole, damage, err
}

// TrimLog cuts a log off before the first byte that is in no whole record, and gives its size, which is then durable.
func TrimLog(folder journal.FS, name string) (size int64, err error) {
	content, err := ReadFile(folder, name)
	if err != nil {
		return 0, err
	}
	for seed := checksum(0, []byte(name)); ; {
		record, ok := recordAt(seed, content[size:])
		if !ok {
			break
		}
		size += int64(headerSize + len(record))
	}
	f, err := folder.Open(name, os.O_RDWR)
	if err != nil {
		return 0, err
	}
	if size > 0 { // after a failed sync, the bytes may be in the cache alone and count as written
		_, err = f.WriteAt(content[:size], 0)
	}
	return size, errors.Join(err, f.Truncate(size), f.Sync(), f.Close())
}
