package model

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// maxNotes is how many overwritten objects a change names.
const maxNotes = 20

// SystemID tells this system from others, in 16 hex digits.
func (t *Tree) SystemID() string {
	sum := sha256.Sum256(t.Authority().GetCertificate())
	return hex.EncodeToString(sum[:8])
}

// system starts each revision, so that one of another system is told from a stale one.
func (t *Tree) system() string { return "r" + t.SystemID()[:8] }

// Lister gives the function that makes an object public, with its revision.
func (t *Tree) Lister() func(*Object) *penstockv1.Object {
	prefix := t.system() + "-"
	return func(o *Object) *penstockv1.Object {
		public := o.Public()
		public.Revision = prefix + strconv.FormatUint(o.Version, 36)
		return public
	}
}

// readAt gives the version that a revision stands for, or 0 if it is none of this system.
func (d *draft) readAt(revision string) (uint64, error) {
	if revision == "" {
		return 0, nil
	}
	if d.tag == "" {
		d.tag = d.system()
	}
	system, number, _ := strings.Cut(revision, "-")
	version, err := strconv.ParseUint(number, 36, 64)
	if err != nil || len(system) != len(d.tag) {
		return 0, inProperty("revision", Invalid("%.64q is not one that `ctl get` or `ctl export` gave: restore it, or leave it out", revision))
	} else if system != d.tag {
		return 0, nil
	}
	return version, nil
}

// editUnlessStale is editWithin, but does not overwrite in silence what others have changed.
// An edit with a revision is refused then, and a whole object without one gets a note.
func (d *draft) editUnlessStale(edit *penstockv1.Edit) (*Object, error) {
	since, err := d.readAt(edit.GetRevision())
	if err != nil {
		return nil, err
	}
	if d.undoing || since == 0 && edit.GetOperation() != penstockv1.Operation_OPERATION_PUT {
		return d.editWithin(edit)
	}
	o, err := d.editWithin(edit)
	if err != nil {
		return nil, err
	}
	var path string
	if o != nil {
		path = o.Path
	} else {
		path, _ = Clean(edit.Path) // edit has refused a bad one
	}
	switch cause := d.overwrites(path, d.before.Get(path), o, since); {
	case cause == "":
	case since != 0 && !d.overwrite:
		return nil, Refuse(ErrConflict, "since this revision was read, %s: read it again and redo the edit, or use --overwrite", cause)
	default:
		if d.overwritten++; d.overwritten <= maxNotes {
			d.notes = append(d.notes, fmt.Sprintf("this overwrites %s, where %s", path, cause))
		}
	}
	return o, nil
}

// overwrites says which change of another is lost when old becomes o, if any. O is nil after a move or a removal.
func (d *draft) overwrites(path string, old, o *Object, since uint64) string {
	if old == nil {
		if since != 0 && d.past.vacating(path).GetVersion() > since {
			return "it was removed or moved in " + cite(d.past.vacating(path))
		}
		return ""
	}
	if o == old || old.Version <= since {
		return ""
	}
	var names []string
	if o != nil {
		if names = differing(old.logged(), o.logged()); names == nil {
			return ""
		}
	}
	// What came from the same file is in the author's hands already.
	c := d.past.clashWith(old, since, names, func(r *nodev1.Record) bool {
		return r.Author.GetUser() == d.author.GetUser() &&
			slices.ContainsFunc(r.Author.GetFiles(), func(file string) bool { return slices.Contains(d.author.GetFiles(), file) })
	})
	// Without a revision, only a user's or script's change that the log still has is worth a note.
	if c == nil || since == 0 && c.record.GetAuthor() == nil {
		return ""
	}
	return c.String()
}

func (d *draft) allNotes() []string {
	if d.overwritten > maxNotes {
		return append(d.notes, fmt.Sprintf("it overwrites others' changes of %d more objects", d.overwritten-maxNotes))
	}
	return d.notes
}
