package action

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/url"
	"strconv"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

// tlsFiles maps the members of tls to their properties.
func tlsFiles() map[string]string {
	return map[string]string{"certificateAuthoritiesFilename": "ca_file", "certificateFilename": "cert_file", "privateKeyFilename": "key_file"}
}

// metadata has no property, and is kept as JSON among the connection's custom ones.
const metadata = "metadata"

// connectionPath takes a name, or the full path of a Connection that stands anywhere.
func (c *call) connectionPath(name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return c.pathOf(connections, name)
}

func (c *call) connectionName(path string) string {
	if name := model.Base(path); path == c.connectionPath(name) {
		return name
	}
	return path
}

// connection gives nil unless there is one for MQTT that the caller reaches. Every slice has them all.
func (c *call) connection(name string) *model.Object {
	if o := c.tree.Get(c.connectionPath(name)); o != nil && model.Within(o.Path, c.caller.User.Under) {
		if spec, ok := o.Spec.(*kind.Connection); ok && spec.MQTT != nil {
			return o
		}
	}
	return nil
}

func missingConnection(name string) error {
	return model.Refuse(model.ErrNotFound, "there is no broker connection %.200q", name)
}

func addressOf(connection *model.Object) *url.URL {
	if connection != nil {
		if address, err := url.Parse(connection.Spec.(*kind.Connection).MQTT.Broker); err == nil && address.Host != "" {
			return address
		}
		return &url.URL{Scheme: "tcp", Host: connection.Spec.(*kind.Connection).MQTT.Broker}
	}
	return &url.URL{Scheme: "tcp"}
}

func (c *call) configureConnection(ctx context.Context) error {
	p := &c.params
	name, intent := p.required("brokerConnectionName"), c.intent()
	old, mqtt, custom := c.connection(name), properties{}, properties{}
	address := addressOf(old)
	if _, given := p.value("tls"); given {
		if mqtt["tls"], address.Scheme = nil, "tcp"; c.readTLS(mqtt) {
			address.Scheme = "tls"
		}
	}
	host, port := cmp.Or(p.text("brokerHostname"), address.Hostname()), cmp.Or(address.Port(), map[string]string{"tls": "8883"}[address.Scheme], "1883")
	if number := p.integer("brokerPort", -1); number != -1 {
		port = strconv.Itoa(number)
	}
	if host == "" || strings.ContainsAny(host, "/@?#[] ") {
		p.fail("brokerHostname", "a host's name or address is required")
	}
	mqtt["broker"] = address.Scheme + "://" + net.JoinHostPort(host, port)
	for param, property := range map[string]string{"brokerUserName": "username", "brokerUserPassword": "password"} {
		if value, given := p.value(param); given {
			mqtt[property] = value
		}
	}
	if _, given := p.value("reconnectFrequencySeconds"); given {
		seconds := p.integer("reconnectFrequencySeconds", 0)
		if mqtt["reconnect_interval"] = strconv.Itoa(seconds) + "s"; seconds < 0 {
			p.fail("reconnectFrequencySeconds", "it may not be negative")
		}
	}
	if value, given := p.value(metadata); given {
		text, _ := json.Marshal(value) // it came from JSON
		custom[metadata] = string(text)
	}
	if err := cmp.Or(p.done(), checkIntent(intent, "broker connection", name, old != nil)); err != nil {
		return err
	}
	operation := pb.Operation_OPERATION_SET
	if old == nil {
		operation = pb.Operation_OPERATION_CREATE
	}
	return c.change(ctx, edit(operation, kind.ConnectionKind, c.connectionPath(name), properties{"mqtt": mqtt, "custom": properties{"properties": custom}}))
}

// readTLS reports whether the params ask for TLS.
func (c *call) readTLS(mqtt properties) bool {
	p, files := c.params.object("tls"), properties{}
	for param, property := range tlsFiles() {
		if files[property] = nil; p.text(param) != "" {
			files[property], mqtt["tls"] = p.text(param), files
		}
	}
	enabled := mqtt["tls"] != nil
	if value, _ := p.value("enabled"); value != nil {
		if enabled = member[bool](p, "enabled", "true or false"); !enabled {
			mqtt["tls"] = nil
		}
	}
	return p.done() == nil && enabled
}

// describeConnections never gives a password.
func (c *call) describeConnections(context.Context) error {
	data, described := []map[string]any{}, map[*model.Object]bool{}
	for _, name := range c.params.texts("brokerConnectionNames") {
		o := c.connection(name)
		if o == nil {
			return missingConnection(name)
		} else if !described[o] {
			data, described[o] = append(data, describeConnection(name, o)), true
		}
	}
	c.Result["data"] = data
	return c.params.done()
}

func describeConnection(name string, o *model.Object) map[string]any {
	spec, address := o.Redacted().Spec.(*kind.Connection), addressOf(o)
	port, _ := strconv.Atoi(address.Port()) // 0 stands for the protocol's own
	shown := map[string]any{"brokerConnectionName": name, "brokerHostname": address.Hostname(), "brokerPort": port, "brokerUserName": spec.MQTT.Username}
	shown["reconnectFrequencySeconds"] = spec.MQTT.ReconnectInterval.Seconds()
	if text := []byte(spec.Custom.Properties[metadata]); json.Valid(text) {
		shown[metadata] = json.RawMessage(text)
	}
	if tls := cmp.Or(spec.MQTT.TLS, &kind.TLS{}); address.Scheme == "tls" {
		shown["tls"] = map[string]any{"enabled": true, "certificateAuthoritiesFilename": tls.CAFile, "certificateFilename": tls.CertFile, "privateKeyFilename": tls.KeyFile}
	}
	return shown
}

func (c *call) deleteConnection(ctx context.Context) error {
	name := c.params.required("brokerConnectionName")
	if err := c.params.done(); err != nil {
		return err
	} else if c.connection(name) == nil {
		return missingConnection(name)
	}
	return c.change(ctx, removal(c.connection(name).Path))
}
