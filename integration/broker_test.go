//go:build cgo

package integration_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/integration/python"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/pkg/broker/brokertest"
)

// ourBroker is a Broker object of a plant.
type ourBroker struct {
	*plant
	path, address string
}

// addBroker takes further properties, each followed by a comma.
func (p *plant) addBroker(path, properties string) *ourBroker {
	p.t.Helper()
	address, claim, err := site.ReserveAddress()
	must(p.t, err)
	p.t.Cleanup(func() { claim.Close() })
	must(p.t, p.Apply(fmt.Sprintf("objects: [{path: %s, kind: Broker, %s listen: %q}]", path, properties, address)))
	return &ourBroker{p, path, address}
}

func (b *ourBroker) dial() (net.Conn, error) { return net.Dial("tcp", b.address) }

type brokerFigures struct {
	Listeners []string
}

// await gives the figures once the broker is good.
func (b *ourBroker) await(n *site.Node) brokerFigures {
	b.t.Helper()
	var status struct {
		State  string
		Broker brokerFigures
	}
	waitFor(b.t, "the broker", func() error {
		out, err := n.Ctl("status", b.path, "-o", "json")
		if err == nil && (json.Unmarshal([]byte(out), &status) != nil || status.State != "good") {
			err = fmt.Errorf("its status is %s", out)
		}
		return err
	})
	return status.Broker
}

func (b *ourBroker) login(name, token string) (*brokertest.Client, byte) {
	b.t.Helper()
	conn, err := b.dial()
	must(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	c, ack, err := brokertest.Connect(conn, v5.Connect{Username: name, Password: []byte(token), CleanStart: true})
	must(b.t, err)
	return c, ack.ReasonCode
}

func (b *ourBroker) addUser(args ...string) string {
	b.t.Helper()
	token, err := b.Ctl(append([]string{"user", "add"}, args...)...)
	must(b.t, err)
	return strings.TrimSpace(token)
}

func TestBrokerWithOtherClients(t *testing.T) {
	t.Parallel()
	b := startMaster(t).addBroker(site.MasterPath+"/Mq", `listen_tls: "127.0.0.1:0", listen_ws: "127.0.0.1:0", listen_wss: "127.0.0.1:0",`)
	must(t, b.Apply(`objects: [{path: /System/Core/Mq/Replayed, kind: Topic, mqtt_topic: "replayed/#",
  new_subscriber_delivery_mode: stored_messages, new_subscriber_max_delivered_messages: 2}]`))
	urls, token, ca := b.await(b.Master).Listeners, b.Master.Context().Token, filepath.Join(t.TempDir(), "ca.pem")
	pem, err := b.Ctl("ca")
	must(t, err)
	must(t, os.WriteFile(ca, []byte(pem), 0o600))

	t.Run("Mosquitto", func(t *testing.T) {
		_, port, _ := net.SplitHostPort(strings.TrimPrefix(urls[1], "tls://"))
		run := func(program, input, args string) string {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			cmd := exec.CommandContext(ctx, service.MosquittoProgram(t, program),
				append(strings.Fields(args), "-h", "127.0.0.1", "-p", port, "--cafile", ca, "-u", "admin", "-P", token)...)
			cmd.Stdin = strings.NewReader(input)
			out, err := site.Output(cmd)
			must(t, err)
			return strings.Join(strings.Fields(out), " ")
		}
		for _, version := range []string{"311", "5"} {
			for qos := range 3 {
				common := fmt.Sprintf("-V %s -q %d -t kept/%[1]s/%d", version, qos, qos)
				run("mosquitto_sub", "", common+" -i sub -c -E")
				run("mosquitto_pub", "a\nb\n", common+" -l")
				wantText(t, run("mosquitto_sub", "", common+" -i sub -c -C 2 -F %q:%p"), fmt.Sprintf("%d:a %[1]d:b", qos))
			}
		}
		run("mosquitto_pub", "a\nb\nc\n", "-q 1 -t replayed/x -l")
		wantText(t, run("mosquitto_sub", "", "-q 2 -t replayed/+ -C 2 -F %q:%p"), "2:b 2:c")
	})
	t.Run("paho-mqtt", func(t *testing.T) {
		out := string(python.Run(t, "testdata/paho_client.py", nil, append([]string{ca, token}, urls...)...))
		for _, scheme := range []string{"tcp", "tls", "ws", "wss"} {
			wantText(t, out, "paho/"+scheme+"/4\n", "paho/"+scheme+"/5 ('unit', '°C')\n")
		}
	})
}

func TestBrokerLoginsWorkCutOffAndEnd(t *testing.T) {
	t.Parallel()
	b := startPlant(t).addBroker(connectorPath+"/Mq", "")
	token, brief := b.addUser("device", "--role", "pusher"), b.addUser("brief", "--role", "viewer", "--expires", "1h")
	b.await(b.Master)
	wantCode := func(got, want byte) {
		t.Helper()
		if got != want {
			t.Fatalf("the reason code is %#x, want %#x", got, want)
		}
	}
	b.core.Kill()
	b.connector.Kill()
	must(t, b.connector.Start())
	b.await(b.connector)
	_, code := b.login("", "")
	wantCode(code, 0x87)
	device, code := b.login("device", token)
	wantCode(code, 0)
	viewer, code := b.login("brief", brief)
	wantCode(code, 0)

	must(t, b.core.Start())
	_, err := b.Ctl("user", "revoke", "device")
	must(t, err)
	end, err := brokertest.Expect[*v5.Disconnect](device)
	must(t, err)
	wantCode(end.ReasonCode, 0x87)
	wantText(t, end.Properties.ReasonString, "revoked")
	_, err = viewer.Subscribe(v5.SubOptions{Topic: "#"})
	must(t, err)
}

func TestBrokerKeepsItsClientsThroughAChangeOfPermissions(t *testing.T) {
	t.Parallel()
	b := startMaster(t).addBroker(site.MasterPath+"/Mq", "allow_anonymous: true,")
	c, _ := b.login("", "")
	must(t, b.Apply(fmt.Sprintf("objects: [{path: %s, kind: Broker, listen: %q, allow_anonymous: true, permissions: [{anonymous: true, subscribe: [open]}]}]", b.path, b.address)))
	codes, err := c.Subscribe(v5.SubOptions{Topic: "open"}, v5.SubOptions{Topic: "shut"})
	must(t, err)
	wantText(t, fmt.Sprintf("%x", codes), "0087")
	_, err = b.Ctl("set", b.path, "allow_anonymous=false")
	must(t, err)
	end, err := brokertest.Expect[*v5.Disconnect](c)
	must(t, err)
	wantText(t, end.Properties.ReasonString, "allow_anonymous is off")
}

func TestBrokerHistoryUnderKills(t *testing.T) {
	t.Parallel()
	b := startMaster(t).addBroker(site.MasterPath+"/Mq", "allow_anonymous: true,")
	ordeal, err := brokertest.StartOrdeal(b.dial) // at once, since the change was answered
	must(t, err)
	const rounds, each = 3, 3000
	for round := range uint64(rounds) {
		ordeal.Publish(each)
		waitFor(t, "messages to flow", func() error {
			if accepted := ordeal.Accepted(); accepted <= 4*each*round {
				return fmt.Errorf("%d are accepted", accepted)
			}
			return nil
		})
		b.Master.Kill()
		must(t, b.Master.Start())
	}
	must(t, ordeal.Finish())
}

func TestBrokerKeepsItsJournalThroughChanges(t *testing.T) {
	t.Parallel()
	b := startMaster(t).addBroker(site.MasterPath+"/Mq", "allow_anonymous: true,")
	c, _ := b.login("", "")
	must(t, c.Send(&v5.Publish{Topic: "state", Payload: []byte("kept"), QoS: 1, PacketID: 1, Retain: true}))
	_, err := brokertest.Expect[*v5.Puback](c)
	must(t, err)
	for _, change := range []string{"set %s max_topics=5", "disable %s", "enable %s", "mv %s %[1]s2"} {
		_, err := b.Ctl(strings.Fields(fmt.Sprintf(change, b.path))...)
		must(t, err)
		if strings.HasPrefix(change, "disable") {
			continue
		}
		c, _ = b.login("", "")
		_, err = c.Subscribe(v5.SubOptions{Topic: "#"})
		must(t, err)
		m, err := brokertest.Expect[*v5.Publish](c)
		must(t, err)
		wantText(t, string(m.Payload), "kept")
	}
}

func TestBrokerOfTheMasterStaysOnItsNode(t *testing.T) {
	t.Parallel()
	p := startMaster(t)
	b := p.addBroker(site.MasterPath+"/Mq", "node: 2, allow_anonymous: true,")
	status, err := p.Status(b.path)
	must(t, err)
	wantText(t, status.State+" "+strings.Join(status.Warnings, ""), "offline no node has joined as")
	second, err := p.JoinCore(site.MasterPath)
	must(t, err)
	b.await(p.Master)
	for node, want := range map[*site.Node]int{p.Master: 0, second: 1} {
		if folders, _ := os.ReadDir(filepath.Join(node.Data, "brokers")); len(folders) != want {
			t.Errorf("%s has the journals %v", node.Data, folders)
		}
	}
}
