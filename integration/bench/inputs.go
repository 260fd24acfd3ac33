package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"penstock/integration/site"
	api "penstock/proto/penstock/v1"
)

// clientWorkloads are workload 1 with the points coming in another form.
func clientWorkloads(standard load, peers ...side) []workload {
	against := func(id, title string, pushes int, start func(*job) (pipe, error), ratio float64) workload {
		sides := append([]side{{name: "Penstock", pushes: pushes, start: start}}, peers...)
		return workload{id, title, standard, method{measure: throughputWithCtl}, sides, []target{{Figure: rate, Ratio: true, AtLeast: ratio}}}
	}
	return []workload{
		against("14-csv", "ctl push of a CSV file with 10 million rows of item, time and value", 10_000, csvForm{}.start, 2.5),
		against("14-csv-wide", "ctl push of a CSV file with 10 million points, one column for each item", 10_000, csvForm{wide: true}.start, 2.5),
		against("rows", "1 in the row form of gRPC", 2000, startRows, 0),
		against("http", "1 as JSON Lines over HTTP, one request at a time", 1500, startHTTP, 0),
	}
}

func reading(j *job) (*penstockPipe, error) { return plant{script: "read"}.build(j, 5*patience) }

func startRows(j *job) (pipe, error) {
	names, requests := j.names(), make([]*api.PushRequest, 0, j.total)
	for points := range j.pushes(j.total) {
		rows := make([]*api.Point, len(points))
		for i, p := range points {
			rows[i] = &api.Point{Item: names[p.item], Value: &api.Point_DoubleValue{DoubleValue: p.number}, TimeNs: new(p.ms * 1e6)}
		}
		requests = append(requests, &api.PushRequest{Points: rows})
	}
	p, err := reading(j)
	if err == nil {
		p.requests = requests
	}
	return p, err
}

// unaryPipe waits for each answer. Every request names its items, since there is no stream to keep them.
type unaryPipe struct{ *penstockPipe }

func startUnary(j *job) (pipe, error) {
	names, requests := j.names(), columns(j)
	for _, request := range requests {
		c := request.Columns
		c.Names = make([]string, len(c.Items))
		for i, item := range c.Items {
			c.Names[i], c.Items[i] = names[item], uint32(i)
		}
	}
	p, err := reading(j)
	if err == nil {
		p.requests = requests
	}
	return unaryPipe{p}, err
}

func (p unaryPipe) send(push int) error {
	_, err := p.points.Push(p.ctx, p.requests[push])
	return err
}

// httpPipe waits for each answer, since requests side by side would have no order.
type httpPipe struct {
	*penstockPipe
	url    string
	bodies [][]byte
}

func startHTTP(j *job) (_ pipe, err error) {
	p, names := &httpPipe{}, j.names()
	for points := range j.pushes(j.total) {
		var body []byte
		for _, point := range points {
			body = append(point.appendJSON(strconv.AppendQuote(append(body, `{"item":`...), names[point.item])), '\n')
		}
		p.bodies = append(p.bodies, bytes.Clone(body))
	}
	address, claim, err := site.ReserveAddress()
	if err != nil {
		return nil, err
	}
	j.atEnd(func() { claim.Close() })
	if p.penstockPipe, err = reading(j); err != nil {
		return nil, err
	}
	p.url, p.source.Flags = "http://"+address+"/api/push?session=bench&batch=", append(p.source.Flags, "--http", address)
	err = errors.Join(p.source.Stop(), p.source.Start())
	p.pids["connector"] = p.source.PID()
	return p, err
}

func (p *httpPipe) send(push int) error {
	req, err := http.NewRequestWithContext(p.ctx, http.MethodPost, p.url+strconv.Itoa(push+1), bytes.NewReader(p.bodies[push]))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+p.source.Context().Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", resp.Status, answer)
	}
	return err
}

// csvForm writes each push as a row of a wide file, or each point as a row of a long one.
type csvForm struct{ wide bool }

// filePipe has one file for the warm-up and one to measure. The last push of each runs ctl.
type filePipe struct {
	*penstockPipe
	job *job
	// ctl is the latest run.
	ctl *os.ProcessState
}

func (j *job) csvFile(lastPush int) string { return filepath.Join(j.dir, fmt.Sprint(lastPush, ".csv")) }

func (f csvForm) start(j *job) (pipe, error) {
	if err := errors.Join(f.write(j, 0, j.warm), f.write(j, j.warm, j.total)); err != nil {
		return nil, err
	}
	p, err := reading(j)
	return &filePipe{penstockPipe: p, job: j}, err
}

func (f csvForm) write(j *job, from, to int) error {
	file, err := os.Create(j.csvFile(to - 1))
	if err != nil {
		return err
	}
	out, names, header := bufio.NewWriter(file), j.names(), "item,time,value"
	if f.wide {
		header = "time," + strings.Join(names, ",")
	}
	text, push := []byte(header), 0
	for points := range j.pushes(to) {
		if push++; push <= from {
			continue
		}
		at := time.UnixMilli(points[0].ms).UTC().Format(time.RFC3339)
		if f.wide {
			text = append(append(text, '\n'), at...)
		}
		for _, p := range points {
			if !f.wide {
				text = append(append(append(append(text, '\n'), names[p.item]...), ','), at...)
			}
			text = strconv.AppendFloat(append(text, ','), p.number, 'f', -1, 64)
		}
		_, _ = out.Write(text) // Flush tells a failure
		text = text[:0]
	}
	// Synced, so that writing it back does not slow the journal.
	return errors.Join(out.Flush(), file.Sync(), file.Close())
}

func (p *filePipe) send(push int) error {
	if push != p.job.warm-1 && push != p.job.total-1 {
		return nil
	}
	cmd := site.Command(p.job.bin, "ctl", "--context", p.site.ContextFile, "--server", p.source.Address,
		"push", p.job.csvFile(push), "--records", filepath.Join(p.job.dir, "records"))
	_, err := site.Output(cmd)
	p.ctl = cmd.ProcessState
	return err
}

// throughputWithCtl adds the CPU time of ctl, which has ended before the other processes' is read.
func throughputWithCtl(j *job, p pipe) (figures, error) {
	result, err := throughput(j, p)
	if f, ok := p.(*filePipe); ok && err == nil {
		result["ctl"+cpuSeconds] = (f.ctl.UserTime() + f.ctl.SystemTime()).Seconds()
	}
	return result, err
}
