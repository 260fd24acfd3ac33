package scripttest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/script"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	penstockv1 "penstock/proto/penstock/v1"
)

// Host is a script.Host and a script.Sink that keeps its world in memory and
// writes the transcript. Points are numbered there from 1 for each source.
type Host struct {
	// Acked and State are what the script last handed over.
	Acked int
	State []byte

	tree              *model.Tree
	buffer, component string
	settings          *kind.Sink
	values            map[string]vqt.Point
	history           map[string]*series // nil in a trial, whose World has the archives

	stopped, lastNow time.Time
	sinkFailsAfter   *int

	out        *bufio.Writer
	before     int  // the source's points before this call's
	ackPending bool // acks in a row share one line
	summary    Summary
}

// NewHost makes a host with the model, the clock and the sink that options describe.
func NewHost(options Options, transcript io.Writer) (*Host, error) {
	h := &Host{
		values: map[string]vqt.Point{}, history: map[string]*series{}, out: bufio.NewWriter(transcript),
		stopped: options.Now, sinkFailsAfter: options.SinkFailsAfter,
	}
	return h, h.found(options.Model, options.Buffer)
}

// Flush completes the transcript so far.
func (h *Host) Flush() error {
	h.showAck()
	return h.out.Flush()
}

func (h *Host) line(format string, args ...any) {
	h.showAck()
	fmt.Fprintf(h.out, format+"\n", args...)
}

func (h *Host) showAck() {
	if h.ackPending {
		h.ackPending = false
		h.line("acked: up to point %d", h.before+h.Acked)
	}
}

func (h *Host) now() time.Time {
	if h.lastNow = h.stopped; h.stopped.IsZero() {
		h.lastNow = time.Now()
	}
	return h.lastNow
}

// Ack implements script.Host.
func (h *Host) Ack(count int) { h.Acked, h.ackPending = count, true }

// SetState implements script.Host.
func (h *Host) SetState(state []byte) { h.State = state }

// SetAside implements script.Host.
func (h *Host) SetAside(_ context.Context, index int, reason string) error {
	h.summary.SetAside++
	h.line("set aside point %d: %s", h.before+index+1, readable(reason))
	return nil
}

// SetValue refuses a write that comes straight back. Whether one would return
// through other buffers depends on their scripts, which do not run here.
func (h *Host) SetValue(_ context.Context, path string, p vqt.Point) error {
	path, err := model.Resolve(h.component, path)
	if err != nil {
		return err
	}
	if slices.Contains(h.tree.Stores(path), h.tree.Get(h.buffer).ID) {
		return fmt.Errorf("a write to %s would come back to %s: set the item's archive to none or to another set", path, h.buffer)
	}
	if _, err := h.store(h.component, path, &p, script.Convert); err != nil {
		return err
	}
	when := vqt.AppendTime(nil, p.Time)
	if h.stopped.IsZero() && p.Time == h.lastNow.UnixNano() {
		when = []byte("now") // the same in every run
	}
	h.summary.Written++
	h.line("wrote %s: %s (%s, quality %#x, %s)", path, vqt.AppendJSON(nil, p.Value), p.Value.Type, p.Quality, when)
	return nil
}

// SetProperties implements script.Host.
func (h *Host) SetProperties(_ context.Context, path, mergeJSON string) error {
	err := h.edit(&penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_SET, Path: path, Properties: mergeJSON})
	if err == nil {
		h.line("changed %s: %s", path, mergeJSON)
	}
	return err
}

// Log leaves what print writes as it is, and shows it at once.
func (h *Host) Log(level slog.Level, message string) {
	prefix := map[slog.Level]string{slog.LevelError: "error: ", slog.LevelWarn: "warning: ", slog.LevelDebug: "debug: "}
	h.line("%s%s", prefix[level], message)
	_ = h.out.Flush() // the last Flush gives the error again
}

// Settings implements script.Sink.
func (h *Host) Settings() *kind.Sink { return h.settings }

// Target gives the limit that the sink's settings state, or else Kafka's default.
func (h *Host) Target(context.Context, sink.Message) (sink.Target, error) {
	var limit kind.Size
	switch s := h.Settings(); {
	case s == nil:
	case s.Kafka != nil:
		limit = s.Kafka.MessageMaxBytes
	case s.MQTT != nil:
		limit = s.MQTT.MaxPayload
	}
	return sink.Target{Cluster: sink.Primary, MaxPayload: int(cmp.Or(limit, 1_000_000))}, nil
}

// Registry implements script.Sink.
func (h *Host) Registry(sink.Cluster) payload.Registry { return payload.Unasked{} }

// SendEncoded implements script.Sink.
func (h *Host) SendEncoded(ctx context.Context, b sink.Batch) (result sink.Result) {
	result.Settled, result.Err = h.Send(ctx, b)
	return result
}

// Send implements script.Sink.
func (h *Host) Send(_ context.Context, b sink.Batch) (acked int, err error) {
	for i, m := range b.Messages {
		if h.sinkFailsAfter != nil && h.summary.Sent >= *h.sinkFailsAfter {
			return i, errors.New("the test's broker is down")
		}
		var route strings.Builder
		if m.Topic != "" {
			fmt.Fprintf(&route, " topic=%q", m.Topic)
		}
		if m.Key != nil {
			fmt.Fprintf(&route, " key=%q", m.Key)
		}
		for _, header := range m.Headers {
			fmt.Fprintf(&route, " header.%s=%q", readable(header.Key), header.Value)
		}
		h.summary.Sent++
		h.line("sent%s: %s", &route, readable(string(m.Payload)))
	}
	return len(b.Messages), nil
}

// readable quotes text that would not survive as part of a line, or that looks quoted.
func readable(text string) string {
	hidden := func(r rune) bool { return r == utf8.RuneError || !strconv.IsPrint(r) }
	if text == "" || text[0] == '"' || text[len(text)-1] == ' ' || strings.ContainsFunc(text, hidden) {
		return strconv.Quote(text)
	}
	return text
}
