package node_test

import (
	"encoding/json"
	"strings"
	"testing"

	"penstock/integration/service"
)

func TestAnArchiveInMongoDBHoldsItsPointsThroughAnOutage(t *testing.T) {
	s, history := newSite(t, logEach), plant+"/History"
	db := service.StartMongoDB(t, 1)
	s.ctl("create", "Archive", history, "mongodb.uri="+db.URI, "mongodb.username="+service.Username, "mongodb.password=wrong", "mongodb.batch_points=2")
	s.useStores(history)
	s.push(line, 1, 3)
	s.contains(s.awaitState(history, "bad").LastError, "Authentication failed")
	await(s, "a count of errors", true, func() bool { return s.status(history).Errors > 0 })
	output, _, _ := s.run("check", history)
	s.contains(output, "Authentication failed")
	s.ctl("set", history, "mongodb.password="+service.Password)
	s.contains(s.ctl("check", history), "the primary answers")
	s.awaitLedger(history, delivered(3))
	s.ctl("create", "Archive", history+"2", "mongodb.uri="+db.URI, "mongodb.username="+service.Username, "mongodb.password="+service.Password)
	s.contains(s.awaitState(history+"2", "bad").LastError, "the collections belong to "+history+":")
	db.Kill(0)
	s.push(line, 4, 6)
	db.Start(0)
	s.awaitLedger(history, delivered(6))

	s.ctl("set", history, "enabled=false") // which leaves it to be read
	var points []struct{ Value float64 }
	s.check(json.Unmarshal([]byte(s.ctl("history", line+"/flow", "-o", "json")), &points))
	values, _ := json.Marshal(points)
	expect(s, "the history", strings.ReplaceAll(string(values), `"Value":`, ""), "[{1},{2},{3},{4},{5},{6}]")
	if export := s.ctl("export", history); strings.Contains(export, service.Password) {
		t.Errorf("the password shows in\n%s", export)
	}
}
