package node_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"penstock/integration/service"
)

// actionSite calls the action API of one node.
type actionSite struct {
	*topicSite
	endpoint, token string
}

func newActionSite(t *testing.T, host, server string) *actionSite {
	s := newTopicSite(t, host)
	s.stop(server)
	s.nodes[server].HTTP = service.FreeAddress(t)
	s.start(server)
	s.awaitState(line, "good")
	s.awaitState(s.broker, "good")
	return &actionSite{s, "http://" + s.nodes[server].HTTP + "/api", s.context.Token}
}

type actionReply struct {
	AuthToken, ErrorMessage string
	RequestID               json.RawMessage
	ErrorCode               int
	Warnings                []string
	Result                  struct {
		AuthToken string
		Data      json.RawMessage
	}
}

func (s *actionSite) post(body string) (reply actionReply) {
	s.t.Helper()
	answer, err := http.Post(s.endpoint, "application/json", strings.NewReader(body))
	s.check(err)
	defer answer.Body.Close()
	s.check(json.NewDecoder(answer.Body).Decode(&reply))
	return reply
}

func (s *actionSite) attempt(action, params string) actionReply {
	s.t.Helper()
	return s.post(fmt.Sprintf(`{"api": "mq", "apiVersion": "1.0", "action": %q, "authToken": %q, "params": {%s}}`, action, s.token, params))
}

func (s *actionSite) act(action, params string) actionReply {
	s.t.Helper()
	reply := s.attempt(action, params)
	if reply.ErrorCode != 0 || reply.ErrorMessage != "" || reply.AuthToken == "" {
		s.t.Fatalf("%s with %s gave %+v", action, params, reply)
	}
	return reply
}

func (s *actionSite) fails(code int, cause, action, params string) {
	s.t.Helper()
	if reply := s.attempt(action, params); reply.ErrorCode != code || !strings.Contains(reply.ErrorMessage, cause) {
		s.t.Errorf("%s with %.200s gave %d %q, want %d %q", action, params, reply.ErrorCode, reply.ErrorMessage, code, cause)
	}
}

// shows demands that describeTopics has these settings for a topic.
func (s *actionSite) shows(topic, settings string) {
	s.t.Helper()
	var data []struct{ Persistence map[string]any }
	var want map[string]any
	s.check(json.Unmarshal(s.act("describeTopics", fmt.Sprintf(`"topics": [%q]`, topic)).Result.Data, &data))
	s.check(json.Unmarshal([]byte("{"+settings+"}"), &want))
	for name, value := range want {
		expect(s.site, name, fmt.Sprint(data[0].Persistence[name]), fmt.Sprint(value))
	}
}

func TestActionSessions(t *testing.T) {
	s := newActionSite(t, line, line)
	secret := s.addUser("ann", "--role=viewer")
	expect(s.site, "a ping with no token", s.post(`{"action": "PINGSESSION"}`).ErrorCode, 0)
	expect(s.site, "the request's id", string(s.post(`{"action": "pingSession", "requestId": 9007199254740993}`).RequestID), "9007199254740993")
	s.contains(s.post(`[`).ErrorMessage, "must be a JSON object")
	s.fails(1003, "larger than 2MiB", "pingSession", strings.Repeat(" ", 2<<20))
	s.fails(1003, `the nearest is "listTopics"`, "listTopic", "")
	s.fails(12031, "wrong", "createSession", `"username": "ann", "password": "guess"`)
	s.fails(12031, "wrong", "createSession", `"username": "admin", "password": "`+secret+`"`)
	logIn := func() {
		reply := s.act("createSession", `"username": "ann", "password": "`+secret+`", "defaultApi": "mq"`)
		s.token = reply.AuthToken
		expect(s.site, "the token in the result", reply.Result.AuthToken, s.token)
	}
	logIn()
	s.fails(1007, "user ann is a viewer", "configureTopic", `"topic": "a"`)
	s.act("deleteSession", "")
	s.fails(12031, "has ended", "listTopics", "")
	logIn()
	s.ctl("user", "revoke", "ann")
	s.fails(12031, "revoked", "listTopics", "")
	s.token = ""
	s.fails(12031, "authToken is missing", "listTopics", "")

	// Cut off, the site still shows its topics, and says why it cannot change them.
	s.token = s.context.Token
	s.publish("new", "1")
	s.stop(master)
	expect(s.site, "the list", string(s.act("listTopics", "").Result.Data), `["new"]`)
	s.fails(1014, "", "configureTopic", `"topic": "a"`)
}

func TestConfigureTopic(t *testing.T) {
	s := newActionSite(t, plant, line) // whose slice lacks the broker's topics
	const topic, named = "works/tank 7/level", `"topic": "works/tank 7/level", `
	s.act("configureTopic", `"topic": "bare"`)
	s.shows("bare", `"retentionPolicy": "autoPurge", "retentionPeriod": 4, "retentionUnit": "week", "retrySeconds": 5, "threads": 1, "downgradeQoS": false,
		"maxInflightMessages": 0, "maxDeliveryRatePerSecond": 0, "newSubscriberDeliveryMode": "newMessages", "newSubscriberMaxDeliveredMessages": 0,
		"outputPayloadField": "source_payload", "sourcePayloadFormat": "binary", "tableName": "mqtt_msg_bare", "metadata": {}, "forwardToTopics": []`)

	const settings = `"databaseName": "works", "ownerName": "ops", "tableName": "tank7", "threads": 3, "retentionPolicy": "neverPurge", "retentionPeriod": 100,
		"retentionUnit": "hour", "maxInflightMessages": 7, "maxDeliveryRatePerSecond": 50, "retrySeconds": 65535, "downgradeQoS": true, "outputPayloadField": "level",
		"newSubscriberDeliveryMode": "storedMessages", "metadata": {"tags": ["x"], "note": "n"}, "transformName": null, "forwardToExternalBrokers": []`
	s.act("configureTopic", named+settings+`, "sourcePayloadFormat": "SIEMENSUDT", "newSubscriberMaxDeliveredMessages": "all", "subscribeToExternalBroker": "FALSE"`)
	s.act("configureTopic", named+`"forwardToTopics": ["copy"], "operationIntent": "update"`)
	s.shows(topic, settings+`, "sourcePayloadFormat": "siemensUDT", "newSubscriberMaxDeliveredMessages": -1, "forwardToTopics": ["copy"]`)
	s.publish(topic, "5")
	s.awaitStored("copy", "5")
	s.contains(string(s.act("describeTopics", `"topics": ["copy"]`).Result.Data), `"messageCount":1,"name":"copy"`)

	warnings := s.act("configureTopic", named+`"retentionPeriod": 101, "retrySeconds": 0, "forwardToTopics": ["works/tank 7/level", "other"], "metadata": {"only": 1},
		"outputPayloadField": "", "subscribeToExternalBroker": "Nobody", "forwardToExternalBrokers": [{"brokerConnectionName": "Nobody"}]`).Warnings
	expect(s.site, "the number of warnings", len(warnings), 5)
	s.shows(topic, `"retentionPeriod": 4, "retrySeconds": 5, "forwardToTopics": ["other"], "metadata": {"only": 1}, "outputPayloadField": "source_payload", "threads": 3`)

	s.act("configureTopic", `"topic": "keep/+", "retentionPolicy": "neverPurge", "tableName": "kept"`)
	s.act("configureTopic", `"topic": "keep/1", "threads": 2`)
	s.act("deleteTopic", `"topic": "keep/+"`)
	s.shows("keep/1", `"retentionPolicy": "neverPurge", "threads": 2`)
	s.awaitState(s.broker+"/Topics/keep^/1", "good")
	s.act("deleteTopic", `"topic": "keep/1"`)

	s.fails(1006, "already exists", "configureTopic", `"topic": "copy", "operationIntent": "insert"`)
	s.fails(1005, "does not exist", "configureTopic", `"topic": "none", "operationIntent": "update"`)
	s.fails(1003, "loop: other -> works/tank 7/level -> other", "configureTopic", `"topic": "other", "forwardToTopics": ["works/tank 7/level"]`)
	s.fails(1003, `the nearest is "retentionUnit"`, "configureTopic", named+`"retentionUnits": "day"`)
	s.fails(1003, "retentionUnit: expected one of", "configureTopic", named+`"retentionUnit": "eon"`)
	s.fails(1003, "downgradeQoS: expected true or false", "configureTopic", named+`"downgradeQoS": "yes"`)
	s.fails(1003, "databaseName: it may not be empty", "configureTopic", named+`"databaseName": ""`)
	s.fails(1003, "topic: a value is required", "configureTopic", "")
	s.fails(1003, "1 to 65500 bytes", "configureTopic", `"topic": "`+strings.Repeat("x", 65501)+`"`)
	for _, odd := range []string{strings.Repeat("é", 65500/2), "..", "/", "a\tb"} {
		s.act("configureTopic", fmt.Sprintf(`"topic": %q, "threads": 2`, odd))
		s.shows(odd, `"threads": 2`)
		s.act("deleteTopic", fmt.Sprintf(`"topic": %q`, odd))
	}

	expect(s.site, "a page", string(s.act("listTopics", `"partialName": "o", "skipRecords": 1, "maxRecords": 1`).Result.Data), `["other"]`)
	s.act("deleteTopic", `"topic": "works/tank 7/level"`)
	s.act("deleteTopic", `"topic": "copy", "preserve": "nothing"`)
	s.fails(1005, "there is no topic", "deleteTopic", `"topic": "copy"`)
	expect(s.site, "the list", string(s.act("listTopics", "").Result.Data), `["bare","works/tank 7/level"]`)
	s.awaitStored(topic, "5")
}

func TestActionsForConnectionsAndTransforms(t *testing.T) {
	s := newActionSite(t, master, master)
	far := s.withBroker(line + "/Far")
	host, port, _ := strings.Cut(strings.TrimPrefix(far.url, "tcp://"), ":")
	const named = `"brokerConnectionName": "Far"`
	s.act("configureBrokerConnection", named+`, "brokerHostname": "`+host+`", "brokerUserName": "admin", "brokerUserPassword": "`+s.token+`", "reconnectFrequencySeconds": 15`)
	s.act("configureBrokerConnection", named+`, "brokerPort": `+port)
	expect(s.site, "the description", string(s.act("describeBrokerConnections", `"brokerConnectionNames": ["Far"]`).Result.Data),
		`[{"brokerConnectionName":"Far","brokerHostname":"127.0.0.1","brokerPort":`+port+`,"brokerUserName":"admin","reconnectFrequencySeconds":15}]`)

	const steps = `"transformName": "tidy", "transformActions": [
		{"transformActionName": "jsonToTableFields", "inputFields": ["source_payload"], "outputFields": ["deg"],
		 "transformParams": {"mapOfPropertiesToFields": [{"propertyPath": "probe.t", "name": "deg", "type": "DOUBLE"}]}},
		{"transformStepMethod": "lua", "transformParams": {"script": "return {hot = (...).deg > 30}"}},
		{"transformStepMethod": "tableFieldsToJson", "inputFields": ["deg", "hot"], "outputFields": ["short"]}]`
	const topic = `"topic": "in", "transformName": "tidy", "outputPayloadField": "short",
		"forwardToExternalBrokers": [{"brokerConnectionName": "Gone"}, {` + named + `, "topic": "out", "forwardQos": 2}]`
	s.fails(1003, "uses the transform Transforms/tidy", "configureTopic", topic)
	s.act("createTransform", steps)
	s.fails(1006, "exists already", "createTransform", steps)
	s.act("alterTransform", steps)
	s.contains(s.act("configureTopic", topic).Warnings[0], "connection name Gone has not yet been defined")
	s.shows("in", `"transformName": "tidy", "forwardToExternalBrokers": [{`+named+`, "topic": "out", "forwardQoS": 2}]`)
	s.publish("in", `{"probe": {"t": 31.50}}`)
	far.awaitStored("out", `{"deg":31.50,"hot":true}`)

	s.fails(1003, "is in use by", "deleteBrokerConnection", named)
	s.fails(1003, "uses the transform", "deleteTransform", `"transformName": "tidy"`)
	s.act("configureTopic", `"topic": "in", "transformName": null, "forwardToExternalBrokers": []`)
	expect(s.site, "the lists", string(s.act("listTransforms", "").Result.Data)+string(s.act("listBrokerConnections", "").Result.Data), `["tidy"]["Far"]`)
	s.act("deleteBrokerConnection", named)
	s.act("deleteTransform", `"transformName": "tidy"`)
	expect(s.site, "the other broker's list", string(s.act("listTopics", `"broker": "`+far.broker+`"`).Result.Data), `["out"]`)
}

func TestConfiguringATopicThatDrainsKeepsItsBacklog(t *testing.T) {
	s := newActionSite(t, master, master)
	s.apply(`{path: @/A, kind: Topic, mqtt_topic: a, forward_to_topics: [b], enabled: false}`)
	s.publish("a", "1")
	s.contains(s.act("deleteTopic", `"topic": "a"`).Warnings[0], "goes once it has drained")
	s.contains(s.act("configureTopic", `"topic": "a", "threads": 2`).Warnings[0], "so it stays")
	s.ctl("enable", s.broker+"/A")
	s.awaitStored("b", "1")
	s.shows("a", `"threads": 2, "forwardToTopics": ["b"]`)

	s.ctl("disable", s.broker+"/A")
	s.publish("a", "2")
	s.contains(s.act("configureTopic", `"topic": "a", "forwardToTopics": []`).Warnings[0], "queued for its forward to b (1)")
	s.ctl("enable", s.broker+"/A")
	s.awaitStored("b", "1", "2")
	s.awaitAbsent(s.broker + "/A/Ended")

	s.ctl("set", s.broker+"/A", "enabled=false", `forward_to_topics=["b"]`)
	s.publish("a", "3")
	expect(s.site, "the warnings", fmt.Sprint(s.act("configureTopic", `"topic": "a", "forwardToTopics": [], "force": true`).Warnings), "[what "+s.broker+"/A/Ended had yet to pass on is dropped]")
	s.ctl("set", s.broker+"/A", "enabled=true", `forward_to_topics=["b"]`)
	s.publish("a", "4")
	s.awaitStored("b", "1", "2", "4")
}

func TestActionsKeepToTheirUsersSubtree(t *testing.T) {
	s := newActionSite(t, master, master)
	const theirs, secret = master + "/Mq/Connections/Cloud", "sesame"
	s.act("configureBrokerConnection", `"brokerConnectionName": "Cloud", "brokerHostname": "127.0.0.1", "brokerPort": 1, "brokerUserName": "u", "brokerUserPassword": "`+secret+`"`)
	s.act("configureTopic", `"topic": "theirs", "forwardToExternalBrokers": [{"brokerConnectionName": "Cloud"}]`)
	shown := fmt.Sprintf("%s %s", s.act("describeBrokerConnections", `"brokerConnectionNames": ["Cloud"]`).Result.Data, s.act("describeTopics", "").Result.Data)
	shown += s.ctl("topic", "list", s.broker, "-o", "json") + s.ctl("log", "-o", "json")
	expect(s.site, "whether the password shows", strings.Contains(shown, secret), false)

	s.withBroker(line + "/Own")
	s.token = s.addUser("local", "--role=admin", "--under="+line)
	for _, action := range []string{"listTopics", "describeTopics", "configureTopic", "deleteTopic", "listBrokerConnections"} {
		s.fails(1005, "there is no broker", action, `"broker": "`+s.broker+`", "topic": "theirs"`)
	}
	s.fails(1005, "there is no broker connection", "describeBrokerConnections", `"brokerConnectionNames": ["`+theirs+`"]`)
	s.fails(1007, "", "configureBrokerConnection", `"brokerConnectionName": "`+theirs+`", "brokerHostname": "127.0.0.1"`)
	s.fails(1007, "the host's files", "configureBrokerConnection", `"brokerConnectionName": "C", "brokerHostname": "127.0.0.1", "brokerUserName": "u", "brokerUserPassword": "${env:P}"`)
	borrowed := s.act("configureTopic", `"topic": "a", "subscribeToExternalBroker": "`+theirs+`", "forwardToExternalBrokers": [{"brokerConnectionName": "`+theirs+`"}]`)
	expect(s.site, "the number of warnings", len(borrowed.Warnings), 2)
	s.shows("a", `"subscribeToExternalBroker": null, "forwardToExternalBrokers": []`)
	for _, command := range []string{"list", "read", "purge"} {
		s.refused("may not", "topic", command, s.broker, "theirs", "--token="+s.token)
	}
}
