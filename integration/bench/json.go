package main

import (
	"encoding/json"
	"slices"
	"strconv"
)

// jsonArrays prepares a message for each push.
func jsonArrays(j *job) (messages [][]byte) {
	names := j.names()
	var b []byte
	for points := range j.pushes(j.total) {
		b = append(b[:0], '[')
		for _, p := range points {
			b = strconv.AppendQuote(append(b, `{"item":`...), names[p.item])
			b = append(p.appendJSON(b), ',')
		}
		b[len(b)-1] = ']'
		messages = append(messages, slices.Clone(b))
	}
	return messages
}

// jsonPoint is a point as the peers carry it.
type jsonPoint[V any] struct {
	Item    string `json:"item"`
	Value   V      `json:"value"`
	Quality uint32 `json:"quality"`
	Time    int64  `json:"time"`
}

// decoder is generic so that a load of floats does not pay for boxed values.
func decoder[V any](number func(V) float64) func([]byte, *tally) error {
	var points []jsonPoint[V]
	return func(message []byte, t *tally) error {
		err := json.Unmarshal(message, &points)
		for _, p := range points {
			t.add(number(p.Value), p.Time)
		}
		return err
	}
}

func mixedNumber(value any) float64 {
	switch v := value.(type) {
	case float64:
		return v
	case string:
		return float64(len(v))
	case bool:
		if v {
			return 1
		}
	}
	return 0
}
