package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	random "math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	penstockv1 "penstock/proto/penstock/v1"
)

const (
	benchPush    = 1000 // points
	benchSingles = 200
	benchPoll    = 20 * time.Millisecond
)

// benchResult is what ctl bench measured.
type benchResult struct {
	Points   int     `json:"points"`
	Accepted float64 `json:"accepted_per_second"`
	// Delivered is by store, and 0 for one that did not finish in time.
	Delivered map[string]float64 `json:"delivered_per_second"`
	MedianMS  float64            `json:"answer_p50_ms"`
	WorstMS   float64            `json:"answer_p99_ms"`
}

// bench is one measurement of a component.
type bench struct {
	client        *client.Client
	component     string
	points, items int
}

func (a *app) benchCommand() *cobra.Command {
	var b bench
	var set string
	cmd := &cobra.Command{
		Use:   "bench PATH",
		Short: "Measure how fast a component accepts points, and its stores take them",
		Long: `Measure how fast a component accepts points, and its stores take them.

It pushes random walks to items in a new folder of the component, and then removes the folder.
The points stay in the stores of the set, and share journal and links with the plant's own meanwhile.
With --server naming the component's own node, the pushes take no detour.`,
		Args: arguments(1, 1),
	}
	cmd.Flags().IntVar(&b.points, "points", 1_000_000, "how many points to push")
	cmd.Flags().IntVar(&b.items, "items", 1000, "how many items they belong to")
	cmd.Flags().StringVar(&set, "set", "test", "the data store set that gets them")
	cmd.RunE = a.online(func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		ctx := cmd.Context()
		component, err := fetchObject(ctx, c, args[0])
		switch {
		case err != nil:
			return err
		case !kind.Name(component.Kind).IsComponent():
			return fmt.Errorf("%s is not a core or connector: its kind is %s", component.Path, component.Kind)
		case b.items < 1 || b.items > 100_000 || b.points < b.items:
			return errors.New("--items must be from 1 to 100000, and --points at least as many")
		}
		b.client, b.component = c, component.Path
		folder := b.component + "/bench-" + strings.ToLower(rand.Text()[:6])
		properties, _ := json.Marshal(map[string]string{"archive": set}) // text always encodes
		if err := b.edit(ctx, &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_CREATE, Path: folder, Kind: string(kind.FolderKind), Properties: string(properties)}); err != nil {
			return err
		}
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.timeout)
			defer cancel()
			err = errors.Join(err, b.edit(ctx, &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_REMOVE, Path: folder}))
		}()
		result, err := b.measure(ctx, folder)
		if result.Accepted == 0 {
			return err
		}
		return errors.Join(a.print(cmd, result, result.print), err)
	})
	return cmd
}

func (b *bench) edit(ctx context.Context, edits ...*penstockv1.Edit) error {
	_, err := change(ctx, b.client, &penstockv1.ChangeRequest{}, edits)
	return err
}

func (b *bench) measure(ctx context.Context, folder string) (r benchResult, err error) {
	// Items that a push created could be registered after their folder is removed.
	names, values, edits := make([]string, b.items), make([]float64, b.items), make([]*penstockv1.Edit, b.items)
	for i := range names {
		names[i], values[i] = fmt.Sprintf("item%d", i+1), 1000*random.Float64()
		edits[i] = &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_CREATE, Path: folder + "/" + model.Escape(names[i]), Kind: string(kind.ItemKind)}
	}
	if err := b.edit(ctx, edits...); err != nil {
		return r, err
	}
	stream := client.NewStream(ctx, b.client.Conn(), client.StreamOptions{Under: folder})
	defer stream.Close()
	writer, sent := client.NewWriter(stream), 0
	first := time.Now().Add(-time.Duration((b.points+benchSingles)/b.items) * time.Second).Truncate(time.Second)
	push := func(count int) (err error) {
		for end := sent + count; sent < end && err == nil; sent++ {
			item := sent % b.items
			values[item] += random.NormFloat64() / 10
			writer.AddFloat(names[item], math.Round(values[item]*100)/100, 0, first.Add(time.Duration(sent/b.items)*time.Second).UnixNano())
			if (end-sent)%benchPush == 1 {
				err = writer.Flush()
			}
		}
		return cmp.Or(err, stream.Wait(ctx, stream.Sent()))
	}

	answers := make([]float64, benchSingles)
	for i := range answers {
		start := time.Now()
		if err := push(1); err != nil {
			return r, err
		}
		answers[i] = time.Since(start).Seconds() * 1000
	}
	slices.Sort(answers)
	r = benchResult{Points: b.points, MedianMS: answers[benchSingles/2], WorstMS: answers[benchSingles*99/100], Delivered: map[string]float64{}}

	before, err := b.ledgers(ctx)
	start := time.Now()
	if err == nil {
		err = push(b.points)
	}
	if err != nil {
		return r, err
	}
	r.Accepted = float64(b.points) / time.Since(start).Seconds()
	return r, b.awaitStores(ctx, before, start, r.Delivered)
}

// awaitStores times each store that was addressed as many points as were pushed, until it is done with all up to them.
func (b *bench) awaitStores(ctx context.Context, before map[string]*penstockv1.Ledger, start time.Time, rates map[string]float64) error {
	waiting, err := b.ledgers(ctx)
	maps.DeleteFunc(waiting, func(store string, l *penstockv1.Ledger) bool {
		return l.Accepted-before[store].GetAccepted() < uint64(b.points)
	})
	for now := waiting; err == nil; now, err = b.ledgers(ctx) {
		for store, end := range waiting {
			if rates[store] = 0; now[store].GetAccepted()-now[store].GetQueued() >= end.Accepted {
				rates[store] = float64(b.points) / time.Since(start).Seconds()
				delete(waiting, store)
			}
		}
		if len(waiting) == 0 {
			return nil
		}
		time.Sleep(benchPoll)
	}
	if ctx.Err() != nil && len(waiting) > 0 {
		return fmt.Errorf("points are still queued for %s: see `ctl status`, or raise --timeout", strings.Join(slices.Sorted(maps.Keys(waiting)), " and "))
	}
	return err
}

// ledgers gives those of the component's journals, summed by store.
func (b *bench) ledgers(ctx context.Context) (map[string]*penstockv1.Ledger, error) {
	resp, err := penstockv1.NewStatusServiceClient(b.client.Conn()).Status(ctx, &penstockv1.StatusRequest{Path: b.component})
	ledgers := map[string]*penstockv1.Ledger{}
	for _, o := range resp.GetObjects() {
		for _, f := range o.Flows {
			sum := ledgers[f.Store]
			ledgers[f.Store] = &penstockv1.Ledger{Accepted: sum.GetAccepted() + f.Ledger.GetAccepted(), Queued: sum.GetQueued() + f.Ledger.GetQueued()}
		}
	}
	return ledgers, err
}

func (r benchResult) print(w io.Writer) {
	t := newTable(w)
	t.row("One point, synced and answered:", fmt.Sprintf("%.2f ms, and %.2f ms at the 99th percentile", r.MedianMS, r.WorstMS))
	t.row("Accepted:", fmt.Sprintf("%.0f points/s, over %s", r.Accepted, count(r.Points, "point")))
	for _, store := range slices.Sorted(maps.Keys(r.Delivered)) {
		if rate := r.Delivered[store]; rate > 0 {
			t.row("Taken by "+store+":", fmt.Sprintf("%.0f points/s", rate))
		}
	}
	t.flush()
}
