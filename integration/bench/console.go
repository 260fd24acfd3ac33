package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"time"

	"penstock/integration/site"
	"penstock/pkg/client"
)

const slowestPage = "ms for the slowest page"

func consoleWorkload() workload {
	return workload{
		id: "console", title: "the calls of the console's pages, and /metrics, with 200 connectors and 100,000 items",
		sides: []side{{name: "Penstock", shared: measureConsole}}, targets: []target{{Figure: slowestPage, AtMost: 500}},
	}
}

// visitor asks a node's HTTP address as a page would.
type visitor struct {
	http.Client
	address, token string
}

func measureConsole(env *environment) (_ figures, err error) {
	const items = 500
	f := &fleet{job: &job{environment: env}}
	defer f.job.cleanups.run()
	if err := f.job.makeDir(); err != nil {
		return nil, err
	}
	address, claim, err := site.ReserveAddress()
	if err != nil {
		return nil, err
	}
	defer claim.Close()
	if f.Site, err = site.Start(env.bin, f.job.dir, "--http", address); err != nil {
		return nil, err
	}
	f.job.atEnd(f.Close)
	if err := f.joinSites(); err != nil {
		return nil, err
	}
	if err := errors.Join(f.Apply(f.model(items)), f.editEverywhere(0), scanOnce(f, load{items: items}.names())); err != nil {
		return nil, err
	}
	v := &visitor{Client: http.Client{Timeout: patience}, address: address, token: f.Master.Context().Token}
	v.Jar, _ = cookiejar.New(nil) // never fails
	if err := v.ask(`login {"token": "` + v.token + `"}`); err != nil {
		return nil, err
	}
	result := figures{}
	for page, calls := range pagesOf(f, f.connectors[len(f.connectors)-1].Path, load{items: items}.names()[0]) {
		times := make([]float64, 5)
		for i := range times {
			start := time.Now()
			for _, call := range calls {
				if err := v.ask(call); err != nil {
					return nil, fmt.Errorf("%s: %w", page, err)
				}
			}
			times[i] = time.Since(start).Seconds() * 1000
		}
		result["ms for "+page] = quantile(times, 0.5)
	}
	result[slowestPage] = slices.Max(slices.Collect(maps.Values(result)))
	return result, nil
}

// scanOnce gives every item a point, and waits until the archive has them all.
func scanOnce(f *fleet, names []string) error {
	var points []client.Point
	for i, name := range names {
		points = append(points, client.Point{Item: name, Value: float64(i)})
	}
	for _, n := range f.connectors {
		c, err := n.Client()
		if err != nil {
			return err
		}
		if err := errors.Join(c.Push(context.Background(), points...), c.Close()); err != nil {
			return err
		}
	}
	return retry(func() error {
		status, err := f.Status(productionPath)
		if want := uint64(len(names) * len(f.connectors)); err == nil && status.Ledger.Delivered != want {
			err = fmt.Errorf("the archive has %d of %d points", status.Ledger.Delivered, want)
		}
		return err
	})
}

// pagesOf gives each page's calls, as a path and a body. They are made one by one, where a browser makes some at once.
func pagesOf(f *fleet, connector, name string) map[string][]string {
	on := func(method, path, more string) string {
		return fmt.Sprintf(`call/%s {"path": %q%s}`, method, path, more)
	}
	object := func(path string, calls ...string) []string {
		return append(calls, on("ModelService/List", path, ""), on("ConsoleService/Explore", path, `, "limit": 1`))
	}
	item := connector + "/" + name
	read, span := on("PointService/Read", item, ""), fmt.Sprintf(`{"span": {"path": %q}`, item)
	sets := []string{on("ModelService/List", site.MasterPath, "")}
	for _, core := range f.cores {
		sets = append(sets, on("ModelService/List", core.Path, ""))
	}
	return map[string][]string{
		"the map":             {"session {}", "call/StatusService/Status {}"},
		"a folder":            {on("ConsoleService/Explore", connector, `, "limit": 100`)},
		"a fruitless search":  {`call/ConsoleService/Explore {"search": "no such thing"}`},
		"the sets":            sets,
		"the changes":         {`call/ModelService/ListChanges {"limit": 51}`},
		"an object's changes": object(item, on("ModelService/ListChanges", item, `, "limit": 51`)),
		"40 live values":      object(connector, slices.Repeat([]string{read}, 40)...),
		"an item": object(item, read, "call/HistoryService/Aggregate "+span+`, "intervals": 600}`,
			"call/HistoryService/Aggregate "+span+`, "intervals": 1}`, "call/HistoryService/Raw "+span+`, "limit": 100}`),
		"what is set aside": object(productionPath, on("StatusService/ListAside", productionPath, "")),
		"/metrics":          {"/metrics"},
	}
}

// ask posts to the console, or else gets the metrics.
func (v *visitor) ask(call string) error {
	path, body, posted := strings.Cut(call, " ")
	method, want := http.MethodGet, "penstock_points_delivered_total"
	if posted {
		method, path, want = http.MethodPost, "/console/"+path, `{"code":"OK"}`
	}
	req, err := http.NewRequestWithContext(context.Background(), method, "http://"+v.address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + v.token}}
	resp, err := v.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && !bytes.Contains(answer, []byte(want)) {
		err = fmt.Errorf("%s answered %.300s", path, answer)
	}
	return err
}
