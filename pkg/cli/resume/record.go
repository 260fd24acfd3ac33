// Package resume lets a push go on from one that failed. Each push keeps a record of the points
// that it sends, and removes it once all are accepted. A later push leaves out the points that
// such a record has, if their owner confirms that it stored them. It matches them by item, time, value and
// quality, so it does not matter what the file is called, nor which lines were changed, added, removed or moved.
package resume

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

const (
	// lockSuffix names the file that a push locks for as long as it writes its record.
	lockSuffix = ".lock"
	// noTime stands in a record for a time that the file did not give.
	noTime = math.MinInt64
)

// Part is the points of one request.
type Part struct {
	// Points has at most vqt.MaxBlockPoints. Its Items index Names, which only grows from part to part.
	Points *vqt.Batch
	Names  []string
	pointfile.Origins
	// Block, if set, is Points encoded, all with times of their own.
	Block vqt.Block
}

// times gives the points' times as a record has them.
func (p Part) times() []int64 {
	if !slices.Contains(p.Untimed, true) {
		return p.Points.Times
	}
	times := slices.Clone(p.Points.Times)
	for i, untimed := range p.Untimed {
		if untimed {
			times[i] = noTime
		}
	}
	return times
}

// entry is one request in a record, which is a gob stream of them.
type entry struct {
	// Batch is the request's number, or 0 in an entry that only tells Answered.
	Batch uint64
	// Answered is how many requests were known to be accepted.
	Answered uint64
	// Names are added to those of earlier entries, and the Items of Points index them all.
	Names  []string
	Points vqt.Block
	Extent extent
	// Login is set in the first entry.
	Login string
}

// extent bounds the items and times of some points.
type extent struct {
	FirstItem, LastItem uint64
	FirstTime, LastTime int64
}

func extentOf(items []uint64, times []int64) extent {
	if len(items) == 0 {
		return extent{FirstItem: math.MaxUint64, FirstTime: math.MaxInt64, LastTime: math.MinInt64}
	}
	return extent{slices.Min(items), slices.Max(items), slices.Min(times), slices.Max(times)}
}

func (e extent) overlaps(o extent) bool {
	return e.FirstItem <= o.LastItem && o.FirstItem <= e.LastItem && e.FirstTime <= o.LastTime && o.FirstTime <= e.LastTime
}

// Record is the record of a push in progress. It is written ahead of each request, so it
// outlasts a kill. A failure to write it does not stop the push: Keep reports it.
type Record struct {
	path, login string
	limit       int
	// lock, file and encoder are nil before the first request.
	lock    *flock.Flock
	file    *os.File
	encoder *gob.Encoder
	codec   vqt.Codec
	named   int
	size    int
	err     error
}

// NewRecord makes the record of a session. It stops growing at about limit bytes.
func (f Folder) NewRecord(session string, limit int) *Record {
	return &Record{path: filepath.Join(f.Path, f.prefix()+session), login: digest(f.Login), limit: limit}
}

func (r *Record) create() (err error) {
	if err := os.MkdirAll(filepath.Dir(r.path), 0o700); err != nil {
		return err
	}
	r.lock = flock.New(r.path + lockSuffix)
	if err := r.lock.Lock(); err != nil {
		return err
	}
	if r.file, err = os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		r.encoder = gob.NewEncoder(r.file)
	}
	return err
}

// Add notes a request that is about to be sent, and how many are answered so far.
func (r *Record) Add(p Part, batch, answered uint64) {
	if r.err == nil && r.file == nil {
		r.err = r.create()
	} else if r.err == nil && r.size > r.limit {
		r.err = fmt.Errorf("it reached its limit of %d MiB", r.limit>>20)
	}
	if r.err != nil {
		return
	}
	const overhead = 64
	points := *p.Points
	points.Times = p.times()
	if p.Block == nil {
		p.Block = r.codec.Encode(&points)
	}
	e := entry{batch, answered, p.Names[r.named:], p.Block, extentOf(points.Items, points.Times), r.login}
	r.login = ""
	r.named, r.size, r.err = len(p.Names), r.size+len(e.Points)+overhead, r.encoder.Encode(e)
}

// Keep ends the record of a push that failed. It says why the record is not whole, if so.
func (r *Record) Keep(answered uint64) error {
	err := r.err
	if r.file != nil {
		err = errors.Join(err, r.encoder.Encode(entry{Answered: answered}), r.file.Sync())
	}
	r.close()
	return err
}

// Discard ends the record of a push that needs no second try.
func (r *Record) Discard() {
	if r.file != nil {
		r.file.Close()
		_ = os.Remove(r.path) // one that stays can only spare a later push points that are stored
	}
	r.close()
}

func (r *Record) close() {
	if r.lock != nil {
		r.file.Close()
		_ = r.lock.Close()
		_ = os.Remove(r.lock.Path())
	}
	r.err = os.ErrClosed
}

// readRecord gives the entries up to any that a kill or a power cut has damaged.
func readRecord(path string) (entries []entry, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for decoder := gob.NewDecoder(bufio.NewReader(file)); ; {
		var e entry
		if decoder.Decode(&e) != nil {
			return entries, nil // a request whose entry is lost is pushed again
		}
		entries = append(entries, e)
	}
}

// writeRecord replaces a record whole.
func writeRecord(path string, entries []entry) error {
	file, err := os.CreateTemp(filepath.Dir(path), "rewritten")
	if err != nil {
		return err
	}
	encoder := gob.NewEncoder(file)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = encoder.Encode(entries[i])
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
