package site

import "penstock/integration/history"

// Status is what `ctl status PATH -o json` prints. Unknown figures are zero.
type Status struct {
	Path             string   `json:"path"`
	State            string   `json:"state"`
	Stale            bool     `json:"stale"`
	LastError        string   `json:"last_error"`
	Warnings         []string `json:"warnings"`
	ScriptErrorCount uint64   `json:"script_error_count"`
	Ledger           Ledger   `json:"ledger"`
	Flows            []Flow   `json:"flows"`
	Journal          Journal  `json:"journal"`
}

// Ledger counts points: Accepted is the sum of the others.
type Ledger = history.Ledger

// Flow is about the points going from one journal to one store.
type Flow struct {
	Source    string `json:"source"`
	Store     string `json:"store"`
	Connected bool   `json:"connected"`
	Stale     bool   `json:"stale"`
	Ledger    Ledger `json:"ledger"`
}

// Journal is a component's use of its disk.
type Journal struct {
	Bytes        uint64 `json:"bytes"`
	MaxBytes     uint64 `json:"max_bytes"`
	Segments     uint64 `json:"segments"`
	TrimmedBytes uint64 `json:"trimmed_bytes"`
}
