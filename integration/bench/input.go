package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const inputPath = connectorPath + "/Input"

// inputPlant is the part of a pipe that journals what an input reads. The script that checks the points is enabled only afterwards.
type inputPlant struct {
	plant *penstockPipe
	total int
}

// startInput takes the kind and connection of an input for a publisher's JSON.
func startInput(j *job, input object) (*inputPlant, error) {
	p, err := plant{script: "read"}.build(j, 10*patience)
	if err != nil {
		return nil, err
	}
	if _, err := p.site.Ctl("disable", bufferPath); err != nil {
		return nil, err
	}
	input["path"], input["strip_prefix"] = inputPath, connectorPath
	model, _ := json.Marshal(object{"objects": []object{input}}) // it has only plain fields
	return &inputPlant{p, j.total * j.perPush}, p.site.Apply(string(model))
}

func (p *inputPlant) points() (int, error) {
	status, err := p.plant.status(p.plant.connector, inputPath)
	if err == nil && status.LastError != "" {
		err = errors.New(status.LastError)
	}
	return int(status.GetInput().GetPoints()), err
}

func (p *inputPlant) turn(command string, connected bool) error {
	if _, err := p.plant.site.Ctl(command, inputPath); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if status, err := p.plant.status(p.plant.connector, inputPath); err != nil || status.GetInput().GetConnected() == connected {
			return err
		}
	}
	return fmt.Errorf("the input did not %s", command)
}

func (p *inputPlant) processes() map[string]int { return p.plant.processes() }

func (p *inputPlant) received() (tally, error) {
	if _, err := p.plant.site.Ctl("enable", bufferPath); err != nil {
		return tally{}, err
	}
	if _, err := p.plant.await(p.total); err != nil {
		return tally{}, err
	}
	return p.plant.received()
}

// awaitCount gives a reader's count of messages, once that is at least the one wanted.
func awaitCount(progress func() (int, error), want int) (int, error) {
	for deadline := time.Now().Add(5 * patience); ; time.Sleep(10 * time.Millisecond) {
		count, err := progress()
		if err != nil || count >= want {
			return count, err
		} else if time.Now().After(deadline) {
			return count, fmt.Errorf("got only %d of %d messages", count, want)
		}
	}
}
