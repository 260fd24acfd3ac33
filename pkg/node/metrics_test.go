package node_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"penstock/integration/service"
)

// fetch gives the status code and the body.
func (s *site) fetch(node, token, path string) string {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+s.nodes[node].HTTP+path, nil)
	if s.check(err); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	s.check(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	s.check(err)
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

func TestOneScrapeOfTheMasterCoversTheSites(t *testing.T) {
	s := newSite(t, logEach)
	odd := plant + `/a"b\c`
	s.addBuffer(odd, `local iter, sink = ...; if #iter > 0 then assert(sink:SEND("x")) end`, "sink.mqtt.broker=tcp://"+service.FreeAddress(t), "sink.mqtt.topic=t", "sink.mqtt.timeout=100ms")
	s.useStores(buffer, odd)
	s.ctl("create", "Broker", plant+"/Mq", "listen="+service.FreeAddress(t))
	s.ctl("create", "Topic", plant+"/Mq/In", "mqtt_topic=in", "items={}")
	for _, path := range []string{master, line} {
		s.stop(path)
		s.nodes[path].HTTP = service.FreeAddress(t)
		s.start(path)
	}
	await(s, "readiness", "200 ready\n", func() string { return s.fetch(master, "", "/readyz") })
	s.awaitState(line, "good")
	s.push(line, 1, 3)
	s.awaitLedger(buffer, delivered(3))

	viewer, narrow := s.addUser("v", "--role=viewer"), s.addUser("n", "--role=viewer", "--under", buffer)
	var scrape string
	await(s, "the topic and a sink error", true, func() bool {
		scrape = s.fetch(master, viewer, "/metrics")
		return strings.Contains(scrape, "penstock_topic_queued_messages{") && regexp.MustCompile(`penstock_sink_errors_total\{kind="Buffer",path="[^}]*a\\"b\\\\c"\} [1-9]`).MatchString(scrape)
	})
	flow := `{source="` + line + `",store="` + buffer + `"} `
	for _, want := range []string{
		"penstock_points_delivered_total" + flow + "3\n", "penstock_points_queued" + flow + "0\n", "penstock_flow_lag_seconds" + flow + "0\n",
		`penstock_points_queued{source="` + line + `",store="` + plant + `/a\"b\\c"} 3`,
		`penstock_journal_max_bytes{kind="Broker",path="` + plant + `/Mq"}`,
		`penstock_raft_leader{kind="Core",node="1",path="` + master + `"} 1`,
		`penstock_state{kind="Connector",path="` + line + `",state="good"} 1`,
	} {
		s.contains(scrape, want)
	}
	if !regexp.MustCompile(`penstock_journal_sync_seconds_count\{kind="Connector".*\} [1-9]`).MatchString(scrape) {
		t.Errorf("no sync is timed in\n%s", scrape)
	}
	if problems, err := promlint.New(strings.NewReader(strings.TrimPrefix(scrape, "200 "))).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("got %v, %v", problems, err)
	}
	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		content, err := os.ReadFile("../../deployments/monitoring/" + name)
		s.check(err)
		for _, metric := range regexp.MustCompile(`penstock_\w+`).FindAllString(string(content), -1) {
			// These need Kafka, and a backlog that grows.
			if !slices.Contains([]string{"penstock_input_missed_total", "penstock_input_lag_records", "penstock_journal_full_in_seconds"}, metric) {
				s.contains(scrape, "\n"+metric+"{")
			}
		}
	}

	s.contains(s.fetch(master, "", "/metrics"), "401 ")
	s.contains(s.fetch(line, narrow, "/metrics"), "403 ")
	if own := s.fetch(master, narrow, "/metrics"); strings.Contains(own, `path="`+plant+`"`) || !strings.Contains(own, `path="`+buffer+`"`) {
		t.Errorf("a viewer of the buffer got\n%s", own)
	}
	s.stop(plant)
	s.contains(s.fetch(line, "", "/readyz"), "200 ")
	await(s, "the connector's journal being unknown", false, func() bool {
		return strings.Contains(s.fetch(master, viewer, "/metrics"), `penstock_journal_bytes{kind="Connector"`)
	})
}
