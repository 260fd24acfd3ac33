package model

import (
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	nodev1 "penstock/proto/penstock/node/v1"
)

// WriteSnapshot writes the whole tree, as the chunks of a delta after their lengths.
// Unlike any other delta, it has the change log and the list of attachments.
func (t *Tree) WriteSnapshot(w io.Writer) error {
	books, err := proto.Marshal(&nodev1.Books{Log: slices.Concat(t.log[:]...), Attachments: t.AllAttachments()})
	chunks := t.Delta(0, 0)
	if err != nil || len(chunks) == 0 {
		return err
	}
	chunks[len(chunks)-1].Last = false
	for piece := range slices.Chunk(books, MaxChunk/2) {
		chunks = append(chunks, &nodev1.Delta{Version: t.version, Books: piece})
	}
	chunks[len(chunks)-1].Last = true
	for _, chunk := range chunks {
		if _, err := protodelim.MarshalTo(w, chunk); err != nil {
			return err
		}
	}
	return nil
}

// ReadSnapshot reads what WriteSnapshot wrote, and no further.
func ReadSnapshot(r protodelim.Reader) (*Tree, error) {
	var chunks []*nodev1.Delta
	for len(chunks) == 0 || !chunks[len(chunks)-1].Last {
		chunk := new(nodev1.Delta)
		if err := protodelim.UnmarshalFrom(r, chunk); err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
	}
	return Patch(Empty(), chunks)
}

func (d *draft) openBooks(chunks []*nodev1.Delta) error {
	var encoded []byte
	for _, chunk := range chunks {
		encoded = append(encoded, chunk.Books...)
	}
	var books nodev1.Books
	if err := proto.Unmarshal(encoded, &books); err != nil {
		return Invalid("the change log: %w", err)
	}
	for _, r := range books.Log {
		d.log[shelfOf(r.Action)] = append(d.log[shelfOf(r.Action)], r)
	}
	for _, a := range books.Attachments {
		d.ownAttachments().Set(attachmentKey(a.Object, a.Name), a)
	}
	return nil
}
