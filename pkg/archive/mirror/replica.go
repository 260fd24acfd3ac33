package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"strconv"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/archive/embedded"
	"penstock/pkg/journal"
	pb "penstock/proto/penstock/node/v1"
)

const (
	ballotFile = "ballot"
	pieceSize  = 1 << 20
)

// replica is a node's copy of one archive.
type replica struct {
	folder journal.FS
	log    *slog.Logger

	mu       sync.Mutex
	promised uint64
	// holding is nil until the folder is read, and while a store has it.
	holding *pb.Holding
	// evict closes that store.
	evict func()
	// arriving is the file that is being received, other than the manifest's log, and how much has come.
	arriving string
	arrived  int64
}

func superseded() error {
	return status.Error(codes.Aborted, "another node has taken over the archive")
}

// admit raises the promise to a ballot, or refuses that. A node that is alone has nobody to keep a promise to, and writes nothing.
func (r *replica) admit(ballot uint64, alone bool) error {
	if r.evict != nil && ballot > r.promised {
		r.evict()
		r.evict = nil
	}
	if r.evict == nil && r.holding == nil {
		if err := r.load(alone); err != nil {
			return err
		}
	}
	if ballot < r.promised {
		return superseded()
	} else if ballot > r.promised && !alone {
		if err := journal.WriteFile(r.folder, ballotFile, strconv.AppendUint(nil, ballot, 10)); err != nil {
			return err
		}
	}
	r.promised = ballot
	return nil
}

// load takes a damaged copy for one that was never filled, so that it is filled anew.
func (r *replica) load(alone bool) error {
	text, err := embedded.ReadFile(r.folder, ballotFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	promised, _ := strconv.ParseUint(string(text), 10, 63) // if there is none, the manifest's ballot stands in
	h := &pb.Holding{}
	if h.Manifest, err = embedded.ReadManifest(r.folder); err == nil && h.Manifest != nil && !alone {
		h.LogSize, err = embedded.TrimLog(r.folder, h.Manifest.Log)
	}
	if errors.Is(err, embedded.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		r.log.Warn("this node's copy of the archive is damaged", "error", err)
		h = &pb.Holding{}
	} else if err != nil {
		return err
	}
	r.holding, r.promised, r.arriving = h, max(r.promised, promised, h.Manifest.GetBallot()), ""
	return nil
}

func (r *replica) promise(ballot uint64, alone bool) (*pb.PromiseResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.admit(r.promised, alone); err != nil && status.Code(err) != codes.Aborted {
		return nil, err
	}
	if ballot <= r.promised {
		return &pb.PromiseResponse{Promised: r.promised}, nil
	}
	err := r.admit(ballot, alone)
	return &pb.PromiseResponse{Promised: ballot, Holding: r.holding}, err
}

// open hands the folder to a store, until it is closed or a higher ballot evicts it.
func (r *replica) open(o embedded.Options, evicted func()) (*embedded.Store, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.promised != o.Ballot {
		return nil, superseded()
	}
	r.holding = nil
	store, err := embedded.Open(r.folder, o)
	if err == nil {
		r.evict = func() {
			evicted()
			_ = store.Close() // all that it wrote is synced
		}
	}
	return store, err
}

// writable refuses a change to a folder that a store has, and a name that could lead out of it.
func (r *replica) writable(names ...string) error {
	if r.holding == nil {
		return superseded()
	}
	return checkNames(names...)
}

func checkNames(names ...string) error {
	for _, name := range names {
		if !embedded.IsListable(name) {
			return status.Errorf(codes.InvalidArgument, "%.60q is no file of an archive", name)
		}
	}
	return nil
}

func (r *replica) stock(m *pb.Manifest) (*pb.StockResponse, error) {
	if err := cmp.Or(embedded.CheckFormat(m), r.writable(m.GetLog())); err != nil {
		return nil, err
	}
	missing, err := r.missing(m)
	if err != nil {
		return nil, err
	}
	stock := &pb.StockResponse{Missing: missing}
	if m.Log == r.holding.Manifest.GetLog() {
		stock.LogSize = r.holding.LogSize
	}
	if r.arriving = ""; r.holding.Manifest == nil { // its files may be all that is left of a damaged copy
		return stock, nil
	}
	return stock, embedded.Sweep(r.folder, []*pb.Manifest{r.holding.Manifest, m})
}

// missing goes by the names, since a file gets its own only once it is whole and synced.
func (r *replica) missing(m *pb.Manifest) (missing []*pb.ArchiveFile, err error) {
	names, err := r.folder.List()
	present := map[string]bool{}
	for _, name := range names {
		present[name] = true
	}
	for _, file := range embedded.Files(m) {
		if !present[file.GetName()] {
			missing = append(missing, file)
		}
	}
	return missing, err
}

func (r *replica) read(want *pb.FilePiece) (*pb.FilePiece, error) {
	if err := checkNames(want.File.GetName()); err != nil {
		return nil, err
	}
	f, err := r.folder.Open(want.File.Name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, max(0, min(pieceSize, want.File.Size-want.Offset)))
	if _, err := f.ReadAt(data, want.Offset); err != nil {
		return nil, fmt.Errorf("read %s: %w", want.File.Name, err)
	}
	return &pb.FilePiece{Ballot: want.Ballot, File: want.File, Offset: want.Offset, Data: data}, nil
}

// write may be given a piece twice, since a name always stands for the same bytes.
func (r *replica) write(piece *pb.FilePiece, floor int64) error {
	name, end := piece.File.GetName(), piece.Offset+int64(len(piece.Data))
	if err := r.writable(name); err != nil {
		return err
	}
	if free, err := r.folder.Free(); err != nil || free < floor/2 {
		return cmp.Or(err, embedded.CheckFloor(r.folder, floor))
	}
	isLog, current, have := path.Ext(name) == embedded.LogEnding, name == r.holding.Manifest.GetLog(), int64(0)
	if current {
		have = r.holding.LogSize
	} else if name == r.arriving {
		have = r.arrived
	}
	if piece.Offset > have {
		return fmt.Errorf("a piece of %s came before those ahead of it", name)
	}
	written, whole := name, !isLog && end == piece.File.Size
	if !isLog {
		written += embedded.PartEnding
	}
	err := r.put(written, piece, isLog || whole)
	if err == nil && whole {
		err, name = r.folder.Rename(written, name), ""
	}
	switch {
	case err != nil: // the folder must be read again
		r.holding = nil
	case current:
		r.holding = &pb.Holding{Manifest: r.holding.Manifest, LogSize: max(have, end)}
	default:
		r.arriving, r.arrived = name, max(have, end)
	}
	return err
}

func (r *replica) put(name string, piece *pb.FilePiece, sync bool) error {
	f, err := r.folder.Open(name, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	if len(piece.GetData()) > 0 {
		_, err = f.WriteAt(piece.Data, piece.Offset)
	}
	if err == nil && sync {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func (r *replica) adopt(h *pb.Holding) error {
	m := h.GetManifest()
	if err := cmp.Or(embedded.CheckFormat(m), r.writable(m.GetLog())); err != nil {
		return err
	}
	if compare(h, r.holding) < 0 { // a call that was given up on, and overtaken
		return errors.New("the copy is further on already")
	}
	have := int64(0)
	if m.Log == r.holding.Manifest.GetLog() {
		have = r.holding.LogSize
	} else if m.Log == r.arriving {
		have = r.arrived
	}
	if missing, err := r.missing(m); err != nil || len(missing) > 0 || have < h.LogSize {
		return cmp.Or(err, errors.New("the copy lacks some of the files"))
	}
	if proto.Equal(m, r.holding.Manifest) {
		return nil
	}
	r.holding, r.arriving = nil, ""
	if err := r.put(m.Log, nil, true); err != nil { // an empty log has had no piece
		return err
	}
	if err := embedded.WriteManifest(r.folder, m); err != nil {
		return err
	}
	r.holding = &pb.Holding{Manifest: m, LogSize: have}
	return embedded.Sweep(r.folder, []*pb.Manifest{m})
}
