package embedded

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/journal"
	pb "penstock/proto/penstock/node/v1"
)

// Format is the version of all that a folder holds. docs/archives.md describes it.
const Format = 1

const manifestFile = "manifest"

// The endings of the files that a manifest lists. Each has a random name, which no other content ever gets.
const (
	LogEnding     = ".log"
	segmentEnding = ".seg"
	namesEnding   = ".names"
	// PartEnding follows the name of a file that is still being copied.
	PartEnding = ".part"
)

// ErrDamaged is wrapped by the error for bytes that are not as they were written.
var ErrDamaged = errors.New("is damaged")

func damaged(name string) error { return fmt.Errorf("the archive's file %s %w", name, ErrDamaged) }

func newName(ending string) string { return fmt.Sprintf("%016x%s", rand.Uint64(), ending) }

// IsListable reports whether a manifest could list a file of that name.
func IsListable(name string) bool {
	stem, ending, _ := strings.Cut(name, ".")
	return len(stem) == 16 && strings.Trim(stem, "0123456789abcdef") == "" && slices.Contains([]string{LogEnding, segmentEnding, namesEnding}, "."+ending)
}

const sealSize = 4

func checksum(seed uint32, content []byte) uint32 {
	return crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), content)
}

// seal appends content's checksum to it.
func seal(content []byte) []byte {
	return binary.LittleEndian.AppendUint32(content, checksum(0, content))
}

func unseal(sealed []byte) (content []byte, ok bool) {
	end := len(sealed) - sealSize
	if end <= 0 {
		return nil, false
	}
	return sealed[:end], checksum(0, sealed[:end]) == binary.LittleEndian.Uint32(sealed[end:])
}

// ReadFile gives all of a file.
func ReadFile(folder journal.FS, name string) ([]byte, error) {
	f, err := folder.Open(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil || size == 0 {
		return nil, err
	}
	content := make([]byte, size)
	_, err = f.ReadAt(content, 0)
	return content, err
}

// ReadManifest gives nil for a folder that holds no archive yet. What it gives is durable.
func ReadManifest(folder journal.FS) (*pb.Manifest, error) {
	if err := folder.Sync(); err != nil { // a process may have died between its rename and its sync
		return nil, err
	}
	sealed, err := ReadFile(folder, manifestFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	m := &pb.Manifest{}
	if content, ok := unseal(sealed); !ok || proto.Unmarshal(content, m) != nil {
		return nil, damaged(manifestFile)
	}
	return m, CheckFormat(m)
}

// CheckFormat refuses a manifest from a later program.
func CheckFormat(m *pb.Manifest) error {
	if m.GetFormat() > Format {
		return fmt.Errorf("the archive has format version %d, and this program reads up to %d: upgrade it", m.Format, Format)
	}
	return nil
}

// WriteManifest needs the files' content synced. After an error the folder may have either manifest.
func WriteManifest(folder journal.FS, m *pb.Manifest) error {
	content, err := proto.Marshal(m)
	if err == nil {
		err = folder.Sync()
	}
	if err != nil {
		return err
	}
	return journal.WriteFile(folder, manifestFile, seal(content))
}

// Files lists a manifest's files, all but the log.
func Files(m *pb.Manifest) []*pb.ArchiveFile {
	files := slices.Clone(m.GetNameFiles())
	for _, s := range m.GetSegments() {
		files = append(files, s.GetFile())
	}
	return files
}

// Sweep removes the archive's files that are neither in one of the manifests nor spared.
func Sweep(folder journal.FS, manifests []*pb.Manifest, spared ...string) error {
	kept := map[string]bool{}
	for _, m := range manifests {
		kept[m.GetLog()] = true
		for _, file := range Files(m) {
			kept[file.GetName()] = true
		}
	}
	names, err := folder.List()
	for _, name := range names {
		if IsListable(strings.TrimSuffix(name, PartEnding)) && !kept[name] && !slices.Contains(spared, name) {
			err = errors.Join(err, folder.Remove(name))
		}
	}
	return err
}

// checkUnused refuses to found an archive over the points of one that has lost its manifest.
func checkUnused(folder journal.FS) error {
	names, err := folder.List()
	for _, name := range names {
		used := path.Ext(name) == segmentEnding
		if path.Ext(name) == LogEnding { // a crash during the founding leaves an empty one
			content, readErr := ReadFile(folder, name)
			used, err = len(content) > 0, cmp.Or(err, readErr)
		}
		if used {
			return errors.New("the archive's folder has points but no manifest: restore it from a backup, or move it away to start afresh")
		}
	}
	return err
}

// CheckFloor refuses to write once the disk has less free space than the floor.
func CheckFloor(folder journal.FS, floor int64) error {
	free, err := folder.Free()
	if err == nil && free < floor {
		return fmt.Errorf("the disk has less free space than min_free_space (%s), so points wait in their journals: free some, or set a retention", humanize.IBytes(uint64(floor)))
	}
	return err
}
