package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/cli/resume"
	"penstock/pkg/client"
	"penstock/pkg/pointfile"
	"penstock/pkg/program"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

// maxPipeRecord bounds the record of a pipe, which may run for years.
const maxPipeRecord = 256 << 20

// upload sends a source's points, less those that failed pushes had accepted.
type upload struct {
	*push
	source  *pointSource
	stream  *client.Stream
	earlier *resume.Earlier
	bar     progress

	// mu guards what follows, since a failure is reported while the source may still be read.
	mu     sync.Mutex
	record *resume.Record
	// names are those sent so far.
	names []string
	// unanswered is kept to find the line of a point that the node refuses.
	unanswered []sentPart
	skipped    int
	untimed    bool
}

type sentPart struct {
	batch   uint64
	columns *penstockv1.Columns
	sheet   string
	lines   []int
}

func (p *push) send(cmd *cobra.Command, source *pointSource) (pushed, error) {
	to, err := p.loadContext()
	if err != nil {
		return pushed{}, err
	}
	c, err := client.Dial(to)
	if err != nil {
		return pushed{}, err
	}
	defer c.Close()
	u := &upload{push: p, source: source, earlier: &resume.Earlier{}}
	folder := resume.Folder{Path: p.records, Target: fmt.Sprintf("%q %q %q", to.CA, to.Server, p.under), Login: to.Token}
	if folder.Path == "" {
		folder.Path = resume.DefaultPath()
	}
	session, total, limit, untimed := rand.Text(), -1, maxPipeRecord, resume.UntimedNew
	if source.checked != nil {
		total, limit, untimed = source.checked.Points, math.MaxInt, resume.UntimedFails
	}
	if p.resume {
		untimed = resume.UntimedSame
	}
	if !p.again {
		if u.earlier, err = folder.Earlier(p.asker(cmd.Context(), c), untimed); err != nil {
			return pushed{}, fmt.Errorf("read the records of failed pushes: %w", err)
		}
	}
	u.record, u.bar = folder.NewRecord(session, limit), newProgress(cmd, "pushing", total)
	var told string
	u.stream = client.NewStream(cmd.Context(), c.Conn(), client.StreamOptions{
		Under: p.under, Session: session, RetryFor: p.retryFor,
		OnRetry: func(err error) {
			if reason := program.Describe(err); reason != told {
				told = reason
				u.bar.clear()
				program.Report(cmd, fmt.Sprintf("%s; retrying for up to %s", reason, p.retryFor))
			}
		},
	})
	return u.run(cmd)
}

// asker asks the owners of items how far they got with a failed push.
func (p *push) asker(ctx context.Context, c *client.Client) resume.Ask {
	const perCall = requestSize >> 10 // names, which take at most 1 KiB
	return func(session string, names []string) (batches []uint64, err error) {
		for names := range slices.Chunk(names, perCall) {
			req := &penstockv1.EndSessionRequest{Session: session, Under: p.under, Names: names}
			answer, err := backoff.Retry(ctx, func() (*penstockv1.EndSessionResponse, error) {
				answer, err := penstockv1.NewSessionServiceClient(c.Conn()).EndSession(ctx, req)
				if status.Code(err) != codes.Unavailable {
					err = backoff.Permanent(err)
				}
				return answer, err
			}, backoff.WithMaxElapsedTime(max(p.retryFor, 1)))
			if err != nil {
				return nil, fmt.Errorf("ask what a failed push had stored: %w", err)
			}
			batches = append(batches, answer.Batches...)
		}
		return batches, nil
	}
}

func (u *upload) run(cmd *cobra.Command) (pushed, error) {
	// A read from a pipe cannot be interrupted, so if the stream fails while
	// the producer is silent, this goroutine ends only with the process.
	read := make(chan error, 1)
	go func() { read <- u.source.each(u.take) }()
	var err error
	select {
	case err = <-read:
	case <-u.stream.Done():
		if u.source.checked != nil {
			err = <-read // which ends soon, since a file is not waited for
		}
	}
	streamErr := u.stream.Close()
	u.bar.end()

	u.mu.Lock()
	defer u.mu.Unlock()
	answered, points := u.stream.Accepted()
	if streamErr != nil {
		err = u.place(streamErr, answered)
	}
	if err != nil {
		return pushed{}, fmt.Errorf("%w\n%s", err, u.outcome(answered, points))
	}
	if u.record.Discard(); u.earlier.Disowned() {
		program.Report(cmd, "some points that a failed push had accepted were pushed again, since their owner does not remember that push")
	}
	if n := u.stream.Doubtful(); n > 0 {
		program.Report(cmd, "a node of the master was lost before it answered for "+count(n, "point")+", which may be stored twice")
	}
	if err := u.earlier.Done(); err != nil {
		program.Report(cmd, fmt.Sprint("the record of a failed push stays as it was: ", err))
	}
	return pushed{Points: int(points), Skipped: u.skipped}, nil
}

func (u *upload) take(all resume.Part) error {
	select {
	case <-u.stream.Done(): // which Send would not tell while all points are left out
		return client.ErrClosed
	default:
	}
	part, err := u.earlier.Without(all)
	if errors.Is(err, resume.ErrUntimed) {
		return fmt.Errorf("%s: %w: pass --resume if this is that file, or --again if these are new readings", u.source.name, err)
	} else if err != nil {
		return err
	}
	if columns := u.note(part, all.Points.Len()-part.Points.Len()); columns != nil {
		_, err = u.stream.Send(&penstockv1.PushRequest{Columns: columns})
	}
	return err
}

// note records a part, and gives its request, or nil if it has nothing new.
func (u *upload) note(part resume.Part, skipped int) *penstockv1.Columns {
	u.mu.Lock()
	defer u.mu.Unlock()
	answered, points := u.stream.Accepted()
	u.skipped += skipped
	u.bar.show(u.skipped + int(points))
	if part.Points.Len() == 0 && len(part.Names) == len(u.names) {
		return nil
	}
	for len(u.unanswered) > 0 && u.unanswered[0].batch <= answered {
		u.unanswered[0], u.unanswered = sentPart{}, u.unanswered[1:]
	}
	sent := sentPart{u.stream.Sent() + 1, wire.Encode(part.Points, part.Names[len(u.names):]), part.Sheet, slices.Clone(part.Lines)}
	u.record.Add(part, sent.batch, answered)
	u.names, u.unanswered = part.Names, append(u.unanswered, sent)
	u.untimed = u.untimed || slices.Contains(part.Untimed, true)
	return sent.columns
}

// place adds to a refusal the line of the point that it blames, which is in the first request with no answer.
func (u *upload) place(refusal error, answered uint64) error {
	for _, sent := range u.unanswered {
		if sent.batch <= answered || len(status.Convert(refusal).Details()) == 0 {
			continue
		}
		columns := proto.CloneOf(sent.columns)
		columns.Names = u.names
		var points vqt.Batch
		if wire.Decode(&penstockv1.PushRequest{Columns: columns}, 0, &points, new(wire.Names)) != nil {
			break
		}
		if i := wire.Blamed(refusal, &points, u.names); i >= 0 {
			return fmt.Errorf("%s: %w", u.source.name, &pointfile.LineError{Sheet: sent.sheet, Line: sent.lines[i], Err: refusal})
		}
	}
	return refusal
}

// outcome keeps the record of a failed push, and says how far it got and how to go on.
func (u *upload) outcome(answered, points uint64) string {
	points += uint64(u.skipped)
	text := "accepted " + count(points, "point")
	if u.source.checked != nil {
		text = fmt.Sprintf("accepted %d of %s", points, count(u.source.checked.Points, "point"))
	}
	if points > 0 && answered < u.stream.Sent() {
		text += ", and perhaps some later ones"
	}
	switch err := u.record.Keep(answered); {
	case points == 0:
		return text
	case err != nil:
		return fmt.Sprintf("%s\na second run may store them again, since no whole record of them could be kept (see --records): %v", text, err)
	case u.untimed:
		return text + "\nrun it again with --resume, mended or not, to push only the rest"
	}
	return text + "\nrun it again, mended or not, to push only the rest"
}
