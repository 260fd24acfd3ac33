package console_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func TestAViewerLogsInAndSeesOnlyItsSubtree(t *testing.T) {
	s := newSite(t, ackAll)
	s.ctl("create", "Connector", master+"/Elsewhere")
	s.ctl("set", buffer, "sink.mqtt.broker=tcp://"+service.FreeAddress(t), "sink.mqtt.username=u", "sink.mqtt.password=hunter2")
	token := s.addUser("ann", "viewer", line)
	b := s.browse("")
	logIn := func(token string) {
		b.act("#token", "", "e.value = c", token)
		b.click("Log in")
	}
	logIn("wrong")
	b.sees("the bearer token is wrong")
	logIn(token)
	b.seesIn(".network", "Line", "Buffer")
	b.seesIn(".tree", "Buffer")
	s.lacks(b.text("body"), "Elsewhere", "+ New")
	s.lacks(b.eval(`return document.cookie + JSON.stringify([localStorage, sessionStorage, location])`), "penstock-")

	for tab, text := range map[string]string{"status": "Flows", "script": "iter:ack", "aside": "Nothing is set aside", "properties": "a stored secret", "changes": "sink.mqtt.password"} {
		b.openObject(buffer, tab)
		b.seesIn("main", text)
		s.lacks(b.text("main"), "hunter2")
		if controls := b.eval(`return [...document.querySelectorAll('main :is(button, .button, textarea, [type=checkbox])')].map((e) => e.outerHTML)`); controls != "" {
			t.Errorf("the tab %s has %s", tab, controls)
		}
	}
	b.openObject(master+"/Elsewhere", "")
	b.sees("is limited to " + line)
	b.open("create")
	b.sees("Only an admin")

	b.click("Log out")
	logIn(token)
	b.sees("Log out")
	s.ctl("user", "revoke", "ann")
	b.sees("was revoked", "Log in")
}

func TestAFailedScriptIsAClickFromTheMap(t *testing.T) {
	const script = "local iter = ...\nfor saf_id, _, v in iter() do -- each\n  print(v.field)\n  iter:ack(saf_id)\nend"
	s := newSite(t, script)
	s.push(`{"item": "flow", "value": 1}`, `{"item": "flow", "value": 2}`, `{"item": "flow", "value": 3}`)
	b := s.browse(s.admin)
	b.seesIn(".store.bad", "Buffer", "3 queued", "0/s")
	s.contains(b.eval(`return document.querySelector('.wires .bad').textContent`), "Line → Line/Buffer", "3 queued")
	b.click("Go to line 3")
	b.seesIn(".line.failed", "print(v.field)", "attempt to index")
	b.seesIn(".line .comment", "-- each")
	b.seesIn(".log", "script:3:")

	b.set("script", "\nlocal = 1")
	b.click("Save")
	b.seesIn(".line.failed", "local = 1")
	b.set("script", strings.Replace(script, "v.field", "10 * v", 1)+"\n")
	b.act("[name=script]", "", "e.focus()", nil)
	s.check(chromedp.Do(b.tab, chromedp.KeyEvent("\tprint('typed')")))
	b.click("Trial run")
	b.sees("3 of 3 points acknowledged")
	b.seesIn(".transcript", "30", "typed")
	s.contains(s.ctl("status", buffer, "-o", "json"), `"queued": 3`)
	b.click("Save")
	s.awaitCtl(`"delivered": 3`, "status", buffer, "-o", "json")
	s.contains(s.ctl("get", buffer, "-o", "json"), `end\n  print('typed')`)

	b.open("map")
	s.stops[line]()
	b.seesIn(".attention", "Line", "is out of reach since")
	b.seesIn(".tiles", "1 offline")
}

func TestAnEditKeepsSecretsAndOthersChanges(t *testing.T) {
	s := newSite(t, ackAll)
	const connection = line + "/Cloud"
	s.ctl("create", "Connection", connection, "mqtt.broker=tcp://127.0.0.1:1", "mqtt.username=u", "mqtt.password=hunter2",
		`custom.tables={"t": [{"n": 9007199254740993}]}`)
	b := s.browse(s.admin)
	b.openObject(connection, "properties")
	s.lacks(b.eval(`return document.body.outerHTML + [...document.querySelectorAll('textarea')].map((e) => e.value)`), "hunter2", "redacted")
	b.set("mqtt.username", "v")
	b.click("Add to custom.properties")
	b.set("a name in custom.properties", "__proto__")
	b.set("custom.properties.", "odd")
	s.ctl("set", connection, "display_alias=Theirs")
	b.click("Save")
	b.seesIn("h1", "Theirs")
	s.contains(s.ctl("get", connection, "-o", "json"), `"username": "v"`, "redacted", "9007199254740993", `"__proto__": "odd"`)

	b.set("description", "mine")
	s.ctl("set", connection, "description=theirs")
	b.click("Save")
	b.seesIn(".savebar", "Nothing was saved", "description changed in change")
	b.click("Discard")
	b.seesIn("header.object", "theirs")
	b.set("mqtt.broker", "")
	b.click("Save")
	b.seesIn(".faulty", "broker")
	b.click("Discard")

	b.openObject(connection, "changes")
	b.seesIn(".change[open] ins", "theirs")
	s.contains(b.eval(`return document.querySelectorAll('.change')[1].querySelector('summary').innerText`), "mqtt.username")
	s.lacks(b.eval(`return document.querySelectorAll('.change')[1].textContent`), "password")
	b.click("Undo…")
	b.click("Undo")
	s.lacks(s.ctl("get", connection), "theirs")

	b.click("Move")
	b.set("New path", line+"/Moved")
	b.act("dialog button", "Move", "e.click()", nil)
	b.seesIn("header.object", "Moved")
	b.click("Remove")
	b.act("dialog button", "Remove", "e.click()", nil)
	b.seesIn("h1", "Line")
	s.lacks(s.ctl("tree"), "Moved", "Cloud")
}

func TestAStoreThatCannotDrainIsRemovedOnAskingTwice(t *testing.T) {
	s := newSite(t, `error("stuck")`)
	s.push(`{"item": "flow", "value": 1}`)
	s.useStores(master + "/Production")
	b := s.browse(s.admin)
	b.openObject(buffer, "")
	b.click("Remove")
	b.act("dialog button", "Remove", "e.click()", nil)
	b.sees("It goes once it has drained.")
	b.await("for good", func() string {
		b.eval(`document.querySelector('dialog')?.close(); return true`)
		b.click("Remove")
		return b.text("dialog")
	})
	b.click("Remove now")
	b.seesIn("h1", "Line")
	s.lacks(s.ctl("tree"), "Buffer")
}

func TestTheWizardMakesAPublisherThatASetFeeds(t *testing.T) {
	s := newSite(t, ackAll)
	b := s.browse(s.admin)
	for _, d := range kind.All()[1:] {
		b.open("create?kind=" + string(d.Name))
		labels := b.eval(`return [...document.querySelectorAll('[data-name]')].map((e) => '<' + e.dataset.name + '>')`)
		for _, input := range schema.Inputs(d.Name) {
			s.contains(labels, "<"+input.Name+">")
		}
	}

	b.openObject(line, "")
	b.click("New below")
	b.click("Publisher")
	b.set("name", "Out/1")
	b.set("format", "avro")
	b.set("avro", true)
	b.click("Review")
	b.seesIn(".faulty", "schema")
	b.set("avro.schema", `{"type": "record", "name": "R", "fields": [{"name": "reading", "type": "double"}, {"name": "tag", "type": ["null", "string"]}]}`)
	b.click("Add to avro.mapping")
	b.set("avro.mapping.0.field", "reading")
	b.set("avro.mapping.0.source", "value")
	b.set("max_set_aside", "5")
	b.click("Review")
	b.sees("This will happen", "max_set_aside")
	s.lacks(s.ctl("tree"), "Out")
	b.click("Create")
	b.seesIn("h1", "Out/1")

	const publisher = line + "/Out^/1"
	b.click("Data store sets")
	b.act("tr:nth-child(2) select", "", "e.value = c; e.dispatchEvent(new Event('change'))", publisher)
	b.click("Save")
	s.contains(s.ctl("get", master), publisher)

	s.push(`{"item": "flow", "value": 12.5}`)
	s.awaitCtl("flow", "tree", line)
	b.openObject(publisher, "messages")
	b.sees(`"reading": 12.5`, `"tag": null`, `"name": "R"`, "c3 01")
	b.click("Map the schema’s other fields")
	b.set("avro.mapping.1.source", "tag_path")
	b.click("Save")
	b.sees(`"tag": "` + line + `/flow"`)
}

func TestHostileTextStaysText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>"'&amp;`
	const formula = `=cmd|' /C calc'!A0` + markup
	const item = line + "/" + markup
	s := newSite(t, `local iter = ...
for saf_id, _, v in iter() do
  print(v)
  if v == "stop" then error([[`+markup+`]]) end
  iter:setaside(saf_id, v)
  iter:ack(saf_id)
end`)
	s.useStores(buffer, master+"/Production")
	s.ctl("create", "Simulator", line+"/#?&%"+markup, "enabled=false", "description="+markup)
	s.ctl("create", "Item", item, "units="+markup)
	s.push(`{"item": `+quoted(markup)+`, "value": `+quoted(formula)+`}`, `{"item": "other", "value": "stop"}`)
	b := s.browse(s.admin)
	inert := func(selector string, texts ...string) {
		t.Helper()
		b.seesIn(selector, texts...)
		if n := b.eval(`return document.querySelectorAll('img:not(.brand img), [onerror]').length`); n != "0" {
			t.Errorf("%s elements came from text", n)
		}
	}
	inert(".attention", markup)
	b.click("#?&%" + markup)
	inert("h1", "#?&%"+markup)
	inert(".tree", markup)
	b.set("Search the model", "<IMG")
	inert(".found", markup)
	b.openObject(line, "contents")
	inert("table", formula)
	b.openObject(item, "")
	inert("output", formula+" "+markup)
	s.awaitCtl("cmd", "history", item)
	b.click("24 h")
	inert("main .scroller", formula)
	s.contains(b.download("_img_src_x_onerror_alert_1_amp_.csv"), `,"'=cmd|`)
	b.openObject(buffer, "script")
	inert(".log", formula)
	inert(".flag", markup)
	b.open("changes")
	inert("main", markup)
	b.openObject(line+"/"+markup+"/missing", "")
	inert("main", markup+"/missing does not exist")

	b.openObject(buffer, "aside")
	inert("table", formula)
	s.contains(b.download("Buffer-aside.csv"), `,"'=cmd|`)
	b.click("Show")
	inert("dialog", formula, `"quality": 0`)
	b.click("Close")
	s.ctl("set", buffer, "script="+ackAll)
	b.click("Replay all")
	b.sees("Replayed 1 entry", "Nothing is set aside")
}

func TestAnItemShowsItsValueAndYesterdaysTrend(t *testing.T) {
	s := newSite(t, ackAll)
	s.ctl("create", "Item", line+"/flow", "archive=production", "units=l/s")
	year, month, day := time.Now().Date()
	noon := time.Date(year, month, day-1, 12, 0, 0, 1, time.Local)
	var points []string
	for i := range 1000 {
		points = append(points, fmt.Sprintf(`{"item": "flow", "value": %d, "time": %q}`, i-100, noon.Add(time.Duration(i)*time.Second).Format(time.RFC3339Nano)))
	}
	s.push(append(points, `{"item": "flow", "value": 0.1, "type": "float32", "quality": 1073741824}`)...)
	s.awaitCtl(`"delivered": 1001`, "status", master+"/Production", "-o", "json")
	b := s.browse(s.admin)
	b.openObject(line+"/flow", "")
	b.seesIn(".current", "0.1 l/s", "float32", "uncertain 0x40000000")
	b.click("Yesterday")
	b.sees("Points 1,000", "Min -100", "Mean 399.5", "Max 899", noon.Format(time.DateTime))
	b.await("true", func() string {
		return b.eval(`const canvas = document.querySelector('canvas'), {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
			return data.some((red, i) => i % 4 === 0 && data[i + 2] - red > 120 && data[i + 3] > 200)`)
	})
	export := b.download("flow.csv")
	if s.contains(export, line+"/flow,"+noon.UTC().Format(time.RFC3339Nano)+",-100,0\r\n"); strings.Count(export, "\n") != 1001 {
		t.Errorf("the export has %d lines", strings.Count(export, "\n"))
	}
	var plot struct{ X, Y, Width float64 }
	s.check(json.Unmarshal([]byte(b.eval(`return JSON.stringify(document.querySelector('.u-over').getBoundingClientRect())`)), &plot))
	s.check(chromedp.Do(b.tab, chromedp.DragAndDropXY(plot.X+0.1*plot.Width, plot.Y+50, plot.X+0.3*plot.Width, plot.Y+50)))
	b.sees("No points in this range")

	for value, want := range map[string]string{
		`18446744073709551615, "type": "uint64"`: "18446744073709551615", `-0.0`: "-0", `"NaN", "type": "float64"`: "NaN", `null`: "null", `false`: "false",
		`[1, -2], "type": "int16[]"`: "[1, -2]", `"AP8=", "type": "bytes"`: "00 ff", `"1969-12-31T23:59:59.999999999Z", "type": "datetime"`: "1969-12-31T23:59:59.999999999Z",
	} {
		s.push(`{"item": "other", "value": ` + value + `}`)
		got := b.eval(`const [{call}, {valueText}] = await Promise.all([import('./lib/api.js'), import('./lib/values.js')]);
			return valueText((await call('PointService/Read', {path: a})).point)`, line+"/other")
		if got != want {
			t.Errorf("%s shows as %s", value, got)
		}
	}
	s.awaitCtl("other", "tree", line)
	b.openObject(line+"/other", "")
	b.sees("since you opened the page")

	for cell, want := range map[string]string{
		"-1.5e-7": "-1.5e-7", "-Infinity": `"'-Infinity"`, "+1": `"'+1"`, "@a": `"'@a"`, "  =1": `"'  =1"`, "\t=1": "\"'\t'=1\"", "a;=1": `"a;'=1"`, "a\n-b": "\"a\n'-b\"",
		`a",=1`: `"a"",=1"`, "a-b": "a-b",
	} {
		if got := b.eval(`return (await import('./lib/csv.js')).csv([[a]])`, cell); got != want+"\r\n" {
			t.Errorf("%q is exported as %q", cell, got)
		}
	}
}

// PENSTOCK_TREE_ITEMS=100000 go test -v -run LargeTree shows the times at that size.
func TestALargeTreeIsPagedAndSearched(t *testing.T) {
	s, items := newSite(t, ackAll), 1000
	_, _ = fmt.Sscan(os.Getenv("PENSTOCK_TREE_ITEMS"), &items) // or the default stays
	name := func(i int) string { return fmt.Sprintf("tag%06d", i) }
	file := []byte("objects:\n")
	for i := range items {
		file = fmt.Appendf(file, "- {kind: Item, path: %s/Tags/%s}\n", line, name(i))
	}
	s.check(os.WriteFile(filepath.Join(s.dir, "tags.yaml"), file, 0o600))
	s.ctl("apply", "-f", filepath.Join(s.dir, "tags.yaml"))
	b, last := s.browse(s.admin), name(items-1)
	timed := func(what, selector, want string, step func()) {
		t.Helper()
		start := time.Now()
		step()
		b.seesIn(selector, want)
		t.Logf("%s among %d items: %v", what, items, time.Since(start).Round(time.Millisecond))
	}
	unfold := func(label string) { b.act(".tree button", label, "e.click()", nil) }
	unfold("Line")
	b.seesIn(".tree", "Tags")
	timed("opening their folder", ".tree", name(99), func() { unfold("Tags") })
	s.lacks(b.text(".tree"), name(100))
	timed("the next page", ".tree", name(199), func() { unfold("Show more") })
	timed("searching for the last", ".found", last, func() { b.set("Search the model", last) })
	timed("opening it", "h1", last, func() { b.click(last) })
	b.set("Search the model", "")
	b.seesIn(".tree ul:not(.found) [aria-current]", last)
	if rows := b.eval(`return document.querySelectorAll('.tree a').length < 220`); rows != "true" {
		t.Error("the tree has more rows than were opened")
	}
}

func TestABrokersTopicsShow(t *testing.T) {
	s := newSite(t, ackAll)
	const broker, topic = line + "/Broker", "plant/<b>1"
	address := service.FreeAddress(t)
	s.ctl("create", "Broker", broker, "listen="+address, "allow_anonymous=true")
	s.ctl("create", "Topic", broker+"/Spare", "mqtt_topic=spare")
	s.ctl("set", buffer, "sink.mqtt.broker=tcp://"+address, "sink.mqtt.topic="+topic,
		`script=local iter, sink = ... for saf_id, _, v in iter() do assert(sink:SEND("<i>" .. v)) iter:ack(saf_id) end`)
	s.push(`{"item": "flow", "value": 42}`)
	b := s.browse(s.admin)
	b.openObject(broker, "")
	b.seesIn("table", topic, "Spare")
	b.click("Messages")
	b.seesIn("dialog", "<i>42")
	b.click("Close")
	b.set("Topic filter", "other/#")
	b.sees("no such topics")
	b.openObject(broker, "status")
	b.seesIn("main", "://"+address, "of 1, in ")

	// An input counts all that it ever set aside, and the tab only what is still there.
	s.ctl("create", "Topic", broker+"/Json", "mqtt_topic="+topic, "items.value_type=json", `forward_to_topics=["copy"]`)
	b.openObject(broker+"/Json", "status")
	b.seesIn("main", "forward to copy")
	s.push(`{"item": "flow", "value": 43}`)
	b.seesIn(".tabs .tag", "1")
	s.ctl("aside", "purge", broker+"/Json")
	b.await("null", func() string { return b.eval(`return document.querySelector('.tabs .tag')`) })

	// An empty string is not the default.
	b.openObject(broker, "properties")
	b.set("listen", "")
	b.set("listen_ws", service.FreeAddress(t))
	b.click("Save")
	s.contains(s.ctl("get", broker, "-o", "json"), `"listen": ""`)
}

func TestAnAdminsActions(t *testing.T) {
	s := newSite(t, `local iter = ... for saf_id, _, v in iter() do assert(v > 0, "negative") iter:ack(saf_id) end`)
	s.ctl("create", "Connector", master+"/Spare")
	s.ctl("create", "Connection", line+"/Cloud", "mqtt.broker=tcp://"+service.FreeAddress(t))
	s.push(`{"item": "flow", "value": -1}`)
	s.awaitCtl("negative", "status", buffer)
	b := s.browse(s.admin)
	b.openObject(buffer, "aside")
	b.click("Skip the failing point")
	b.seesIn("table", "flow", "negative")
	b.set("Choose", true)
	b.click("Replay 1")
	b.sees("1 failed again")
	b.click("Purge all")
	b.click("Purge")
	b.sees("Purged 1 entry")
	b.openObject(buffer, "status")
	b.seesIn(".lost", "1")

	b.click("Disable")
	b.act("dialog button", "Disable", "e.click()", nil)
	b.seesIn("h1", "disabled")
	b.click("Enable")
	b.seesIn("h1", "good")

	b.openObject(line+"/Cloud", "")
	b.click("Check connection")
	b.seesIn("dialog", "refused")
	b.openObject(master+"/Spare", "")
	b.click("Join token")
	b.seesIn("dialog", "connector run --data DIR --join ")
}
