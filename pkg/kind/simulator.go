package kind

import "time"

// Simulator is a source of made-up measurements.
type Simulator struct {
	Common
	Items    int           `json:"items" default:"10" min:"1" max:"1000000" doc:"Number of items, each of which gets one point per scan."`
	Interval time.Duration `json:"interval" default:"1s" min:"1ms" doc:"Time between scans."`
	Pattern  string        `json:"pattern" default:"walk" enum:"walk,sine,counter,mixed" doc:"Shape of the values."`
	Seed     int64         `json:"seed" doc:"The same seed gives the same values."`
	Scans    int64         `json:"scans" min:"0" doc:"Scans after which it stops; 0 means never."`
}
