// Package backup is the file that holds a master: its model, its change log and its attachments.
//
// A line names the format and its version. Then come the chunks of the model's snapshot and each
// attachment's content, all as messages after their lengths, and last the SHA-256 of all before it.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"penstock/pkg/client"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

const (
	heading = "penstock backup %d\n"
	version = 1
)

// contents lists one attachment for each content, in the order of the file.
func contents(tree *model.Tree) (list []*nodev1.Attach) {
	seen := map[string]bool{}
	for _, a := range tree.AllAttachments() {
		if !seen[string(a.Hash)] {
			seen[string(a.Hash)], list = true, append(list, a)
		}
	}
	return list
}

// Write writes the backup of one version of the model.
func Write(w io.Writer, tree *model.Tree, content func(*nodev1.Attach) ([]byte, error)) error {
	sum := sha256.New()
	summed := io.MultiWriter(w, sum)
	if _, err := fmt.Fprintf(summed, heading, version); err != nil {
		return err
	}
	if err := tree.WriteSnapshot(summed); err != nil {
		return err
	}
	for _, a := range contents(tree) {
		data, err := content(a)
		if err == nil {
			_, err = protodelim.MarshalTo(summed, wrapperspb.Bytes(data))
		}
		if err != nil {
			return err
		}
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// File is a backup whose format and checksum are right.
type File struct {
	file *os.File
	body *io.SectionReader
}

// Open refuses a file that is no backup, is of a later format, or is not whole.
func Open(name string) (*File, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	body, err := check(file)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s %w", name, err), file.Close())
	}
	return &File{file, body}, nil
}

func check(file *os.File) (body *io.SectionReader, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	var found int
	if _, err := fmt.Fscanf(io.NewSectionReader(file, 0, 64), heading, &found); err != nil || found < 1 {
		return nil, errors.New("is not a file that `ctl backup` wrote, or its start is damaged")
	} else if found > version {
		return nil, fmt.Errorf("is a backup of format version %d, and this program reads up to %d: upgrade it", found, version)
	}
	start, end := int64(len(fmt.Sprintf(heading, found))), max(info.Size()-sha256.Size, 0)
	sum := sha256.New()
	if _, err := io.CopyN(sum, file, end); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if stored, err := io.ReadAll(file); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	} else if !bytes.Equal(stored, sum.Sum(nil)) {
		return nil, errors.New("is damaged or cut off: its checksum is wrong")
	}
	return io.NewSectionReader(file, start, end-start), nil
}

// Read gives the model, and hands keep each attachment's content. It can be called once.
func (f *File) Read(keep func(content []byte) error) (*model.Tree, error) {
	r := bufio.NewReader(f.body)
	tree, err := model.ReadSnapshot(r)
	if err != nil {
		return nil, fmt.Errorf("the model in %s, which may be of a later release: %w", f.file.Name(), err)
	} else if tree.ByID(model.MasterID) == nil || len(tree.Members()) == 0 || len(tree.Authority().GetKey()) == 0 {
		return nil, fmt.Errorf("%s holds no master", f.file.Name())
	}
	for _, a := range contents(tree) {
		var content wrapperspb.BytesValue
		err := protodelim.UnmarshalOptions{MaxSize: client.MaxRequestSize}.UnmarshalFrom(r, &content)
		if sum := sha256.Sum256(content.Value); err != nil || !bytes.Equal(sum[:], a.Hash) {
			return nil, fmt.Errorf("%s lacks the attachment %q", f.file.Name(), a.Name)
		} else if err := keep(content.Value); err != nil {
			return nil, err
		}
	}
	return tree, nil
}

// Close releases the file.
func (f *File) Close() { _ = f.file.Close() } // nothing was written
