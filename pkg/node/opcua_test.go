package node_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	"penstock/integration/service"
)

const (
	plc = line + "/Plc"
	// noCommunication is the status BadNoCommunication.
	noCommunication = 0x80310000
)

// logQualities logs each point's value and quality.
const logQualities = `
local iter = ...
for saf_id, _, v, q in iter() do
  print(tostring(v) .. " " .. q)
  iter:ack(saf_id)
end`

type opcUaPoint struct {
	Value      json.RawMessage
	Type, Time string
	Quality    uint32
}

func (s *site) addOpcUa(path string, server *service.OpcUa, properties ...string) {
	s.t.Helper()
	s.ctl(append([]string{"create", "OpcUaInput", path, "endpoint=" + server.Endpoint, "publishing_interval=50ms", "timeout=1m"}, properties...)...)
}

func (s *site) opcUaPoint(path string) (p opcUaPoint) {
	if out, _, ok := s.run("read", path, "-o", "json"); ok {
		s.check(json.Unmarshal([]byte(out), &p))
	}
	return p
}

func (s *site) awaitInStatus(path string, parts ...string) {
	s.t.Helper()
	await(s, "what the status lacks", "", func() string {
		status := s.ctl("status", path)
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(status, part) }) {
			return fmt.Sprintf("%q in %s", parts, status)
		}
		return ""
	})
}

func TestOpcUaKeepsTypesTimesAndUnits(t *testing.T) {
	s, server := newSite(t, logQualities), service.StartOpcUa(t)
	s.addOpcUa(plc, server, "archive=none", `subtrees=[{"node": "i=85"}]`)
	s.awaitInStatus(plc, "bad", "the server offers None, and security_policy auto")
	s.ctl("set", plc, "security_policy=None")
	s.awaitInStatus(plc, "Types.Structure (a structure", "Types.FarTime (a time outside")

	s.awaitInStatus(plc, "54 accepted")
	const then = "2026-03-01T08:00:00.250001Z"
	check := func(name, want string, quality uint32) {
		t.Helper()
		p := s.opcUaPoint(plc + "/Types/" + name)
		expect(s, name, fmt.Sprint(cmp.Or(p.Type, "plain"), " ", strings.Join(strings.Fields(string(p.Value)), ""), " ", p.Quality, " ", p.Time), fmt.Sprint(want, " ", quality, " ", then))
	}
	for name, want := range map[string]string{
		"Boolean": "bool true", "SByte": "int8 -128", "Byte": "uint8 255", "Int16": "int16 -32768", "UInt16": "uint16 65535",
		"Int32": "int32 -2147483648", "UInt32": "uint32 4294967295", "Int64": "int64 -9223372036854775808", "UInt64": "uint64 18446744073709551615",
		"Float": "float32 0.1", "Double": "float64 0.1", "String": `string "größer"`, "DateTime": `datetime "` + then + `"`, "ByteString": `bytes "AP8="`,
		"Guid": `string "01020304-0506-0708-090A-0B0C0D0E0F10"`, "XmlElement": `string "<a/>"`, "NodeId": `string "ns=2;s=x"`,
		"StatusCode": "uint32 2148139008", "QualifiedName": `string "2:x"`, "LocalizedText": `string "Ein"`,
	} {
		typ, value, _ := strings.Cut(want, " ")
		if slices.Contains([]string{"bool", "int64", "float64", "string"}, typ) { // whose JSON form names no type
			want = "plain " + value
		}
		check(name, want, 0)
		check("Arrays/"+name, fmt.Sprintf("%s[] [%s,%[2]s]", typ, value), 0)
	}
	for name, want := range map[string]string{
		"Null": "plain null", "NoTime": "plain null", "NaN": `float64 "NaN"`, "MinusZero": "plain -0.0", "Empty": "int16[] []",
		"Matrix": "int32[] [1,2,3,4,5,6]", "Long": "uint8[] [" + strings.Repeat("7,", 69_999) + "7]",
	} {
		check(name, want, 0)
	}
	const notSupported = 0x803D0000
	check("Structure", "plain null", notSupported)
	check("FarTime", "plain null", notSupported)
	s.awaitValue(plc+"/Twins/Twin (ns=2;i=2)", 2)
	s.awaitValue(plc+"/Pump/In^/Out", 0)

	await(s, "the item having units", true, func() bool {
		out, _, _ := s.run("get", plc+"/Pump/Flow")
		return strings.Contains(out, "m³/h")
	})
	s.ctl("set", plc+"/Pump/Flow", "units=l/s")
	s.awaitInStatus(plc, `"l/s" here and "m³/h" there`)

	s.ctl("disable", plc)
	top := s.ctl("browse", plc)
	s.contains(top, "ns=2;s=Pump")
	expect(s, "a second level being listed", strings.Contains(top, "Flow"), false)
	expect(s, "the pump's nodes", strings.Join(strings.Fields(s.ctl("browse", plc, "nsu=urn:test:plant;s=Pump")), " "),
		`NAME NODE TYPE UNITS VALUE Flow ns=2;s=Pump.Flow Double m³/h 0.0 In^/Out ns=2;s=Pump.In/Out Double 0.0 State ns=2;s=Pump.State String "off"`)
	s.contains(s.ctl("browse", plc, "--depth=0", "-o", "json"), `"node_by_uri": "nsu=urn:test:plant;s=Types.Arrays.Float"`)
	s.refused("BadNodeIdUnknown", "browse", plc, "ns=2;s=Nothing")
	s.refused("is not a node id", "browse", plc, "Pump")
	s.refused("is not an OpcUaInput", "browse", line)
	s.refused("is not a node id", "set", plc, `nodes=[{"node": "Pump"}]`)
	s.refused("expected a number", "set", plc, "deadband=much")
	s.refused("at least 0", "set", plc, "deadband=-0.5")
	s.refused("opc.tcp://host:port", "set", plc, "endpoint=http://plc")
}

func TestOpcUaTellsOfAllThatItDoesNotTake(t *testing.T) {
	s, server := newSite(t, logQualities), service.StartOpcUa(t)
	change := func(node string, values ...any) {
		var changes []service.Change
		for _, v := range values {
			changes = append(changes, service.Change{Node: node, Value: v})
		}
		server.Change(t, changes...)
	}
	// On the core, it writes to the connector's items.
	const remote = plant + "/Plc"
	s.addOpcUa(remote, server, "security_policy=None", "deadband=0.5", "queue_size=5", "rescan_interval=100ms", `nodes=[
		{"node": "nsu=urn:test:plant;s=Pump.Flow", "item": "`+line+`/flow"}, {"node": "ns=2;s=Pump.State"}, {"node": "ns=2;s=Later", "sampling": {}},
		{"node": "ns=2;i=1"}, {"node": "ns=2;i=2"}, {"node": "nsu=urn:other;i=1"}]`)
	s.awaitInStatus(remote, "good", "cannot be subscribed to (3)", "s=Later (BadNodeIdUnknown)", "no such namespace", "its item Twin is that of ns=2;i=1")
	s.refused("s=Later (BadNodeIdUnknown)", "check", remote)
	await(s, "the quality of a missing node", 0x80340000, func() uint32 { return s.opcUaPoint(remote + "/Later").Quality })
	change("Later", 7)
	s.awaitValue(remote+"/Later", 7)
	change("Pump.State", "on")
	s.awaitValue(remote+"/Pump.State", `"on"`)

	const uncertainLastUsable = 0x40900000
	s.awaitPrinted(buffer, "0 0")
	s.stop(line)
	change("Pump.Flow", 0.25, 1, 2)
	server.Change(t, service.Change{Node: "Pump.Flow", Value: 3, Status: uncertainLastUsable})
	s.awaitState(remote, "bad")
	s.start(line)
	s.awaitPrinted(buffer, "0 0", "1 0", "2 0", fmt.Sprint("3 ", uncertainLastUsable))
	expect(s, "a gap being told", strings.Contains(s.ctl("status", remote), "gap"), false)
	change("Pump.Flow", 10, 11, 12, 13, 14, 15, 16)
	s.awaitInStatus(remote, "warning: gap: an unknown number of points", "first for ns=2;s=Pump.Flow: raise queue_size")

	s.ctl("set", line+"/flow", "type=int8")
	change("Pump.Flow", 300, 20)
	s.awaitValue(line+"/flow", 20)
	s.awaitInStatus(remote, "1 set aside", "see `ctl aside list`")
	s.contains(s.ctl("aside", "show", remote), `"value":300.0`)
	s.refused("is declared as int8", "aside", "replay", remote)
	s.refused("sets aside by itself", "aside", "skip", remote)
	s.ctl("set", line+"/flow", "type=int16")
	s.contains(s.ctl("aside", "replay", remote), "replayed 1")
	s.awaitValue(line+"/flow", 300)
	change("Pump.Flow", 1e6)
	s.awaitInStatus(remote, "2 set aside")
	s.contains(s.ctl("aside", "purge", remote), "purged 1")

	// One value that the codec refuses spoils its whole message.
	change("Later", nil)
	s.awaitInStatus(remote, "good", "s=Later (BadDecodingError)")
	change("Pump.Flow", 30)
	s.awaitValue(line+"/flow", 30)
	change("Later", 8)
	s.awaitValue(remote+"/Later", 8)

	s.ctl("set", remote, "queue_size=6")
	await(s, "the gaps of the lost and the edited connection", 2, func() int {
		return strings.Count(s.ctl("status", remote), "there was no connection to the server")
	})

	change("Pump.Flow", 1e5)
	s.awaitInStatus(remote, "entries are set aside (2)") // the other is the value that a new session began with
	s.ctl("rm", remote)
	s.awaitInStatus(remote, "it is being removed")
	s.ctl("set", line+"/flow", "type=int32")
	s.contains(s.ctl("aside", "replay", remote), "replayed 2")
	await(s, "the input being there", false, func() bool { _, _, ok := s.run("get", remote); return ok })
}

func TestOpcUaChecksBothCertificatesAndTheLogin(t *testing.T) {
	s, server := newSite(t, logQualities), service.StartOpcUa(t, "--secure")
	s.addOpcUa(plc, server, `nodes=[{"node": "ns=2;s=Pump.Flow", "item": "flow"}]`, "username=ann", "password=wrong")
	trust := fmt.Sprintf("server_fingerprint=%x", sha256.Sum256(server.Certificate(t)))
	s.awaitInStatus(plc, "bad", "is not trusted yet", "ctl set "+plc+" "+trust)
	s.refused("is not trusted yet", "browse", plc)
	s.ctl("set", plc, "security_policy=None") // the password would be encrypted to that certificate
	s.refused("is not trusted yet", "check", plc)
	s.ctl("set", plc, "security_policy=auto", "server_fingerprint="+strings.Repeat("ab", 32))
	s.refused("is not the one in server_fingerprint", "check", plc)
	s.ctl("set", plc, trust)
	s.refused("ctl certificate "+plc, "check", plc)

	own := s.ctl("certificate", plc)
	der, _, _ := s.run("certificate", plc, "--der")
	server.Trust(t, der)
	s.refused("check username and password", "check", plc)
	s.ctl("set", plc, "password=sécret")
	s.contains(s.ctl("check", plc), "logged in, with security Aes256_Sha256_RsaPss (SignAndEncrypt)")
	s.awaitValue(plc+"/flow", 0)
	s.stop(line)
	s.start(line)
	s.awaitState(line, "good")
	expect(s, "the certificate after a restart", s.ctl("certificate", plc), own)

	s.ctl("disable", plc)
	for _, policy := range []string{"Aes256_Sha256_RsaPss", "Aes128_Sha256_RsaOaep", "Basic256Sha256", "Basic256", "Basic128Rsa15", "None"} {
		for _, mode := range []string{"SignAndEncrypt", "Sign"} {
			s.ctl("set", plc, "security_policy="+policy, "security_mode="+mode)
			s.contains(s.ctl("check", plc), "logged in, with security "+strings.TrimSuffix(policy+" ("+mode+")", "None ("+mode+")"))
		}
	}

	issuer := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate(t)})
	s.ctl("set", plc, "security_policy=auto", "server_fingerprint=", "server_ca="+string(issuer))
	s.refused("does not pass with server_ca", "check", plc)
	s.ctl("set", plc, "endpoint="+strings.Replace(server.Endpoint, "127.0.0.1", "localhost", 1))
	s.contains(s.ctl("check", plc), "trusted")
	s.ctl("set", plc, "server_ca="+own)
	s.refused("unknown authority", "check", plc)
}

func TestOpcUaFollowsTenThousandNodesThroughARestart(t *testing.T) {
	const tags = 10_000
	s := newSite(t, `
		local iter = ...
		local state, last = iter.state, nil
		for saf_id, _, v, q in iter() do
			state.sum, state.bad, last = (state.sum or 0) + (v or 0), (state.bad or 0) + (q == 0x80310000 and 1 or 0), saf_id
		end
		if last then
			syslib.setvalue(syslib.getselfpath() .. "/seen", state.sum .. " " .. state.bad)
			iter:ack(last)
		end`)
	server := service.StartOpcUa(t, fmt.Sprint("--tags=", tags), "--per-subscription=3000", "--per-call=600", "--secure")
	// With a deadband, a request takes several encrypted chunks.
	s.addOpcUa(plc, server, fmt.Sprintf("server_fingerprint=%x", sha256.Sum256(server.Certificate(t))), "deadband=0.5",
		`subtrees=[{"node": "ns=2;s=Tags", "item": "tags"}]`)
	der, _, _ := s.run("certificate", plc, "--der")
	server.Trust(t, der)
	var changes []service.Change
	for i := range tags {
		changes = append(changes, service.Change{Node: fmt.Sprintf("Tags.G%d.T%d", i/100, i), Value: i + 1})
	}
	const sum = tags * (tags + 1) / 2
	s.awaitLedger(buffer, delivered(tags))

	server.Kill(t)
	s.awaitValue(buffer+"/seen", fmt.Sprintf(`"0 %d"`, tags))
	s.awaitInStatus(plc, "bad", "cannot reach the server", "open gap")
	expect(s, "the quality", s.opcUaPoint(plc+"/tags/G99/T9999").Quality, noCommunication)
	server.Start(t)
	s.awaitLedger(buffer, delivered(3*tags))
	server.Change(t, changes...)
	s.awaitValue(buffer+"/seen", fmt.Sprintf(`"%d %d"`, sum, tags))
	s.awaitLedger(buffer, delivered(4*tags))
	warnings := s.awaitState(plc, "good").Warnings
	expect(s, "the number of warnings", len(warnings), 1)
	expect(s, "the gap being closed", strings.HasPrefix(warnings[0], "gap: an unknown number of points"), true)
}
