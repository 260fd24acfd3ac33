package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"penstock/integration/service"
)

// browser is a headless Chromium on a site's console. Its test fails on any error in the page, and on any request that leaves the node.
type browser struct {
	*site
	tab       context.Context
	base      string
	downloads string

	mu     sync.Mutex
	faults []string
}

func (s *site) browse(token string) *browser {
	s.t.Helper()
	b := &browser{site: s, base: s.url(master), downloads: s.t.TempDir()}
	allocator, quit := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(service.Chromium(s.t)), chromedp.WindowSize(1440, 900), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	tab, closeTab := chromedp.NewContext(allocator)
	var watching sync.WaitGroup
	s.t.Cleanup(func() {
		closeTab()
		quit()
		if watching.Wait(); len(b.faults) > 0 {
			s.t.Errorf("the browser reports:\n%s", strings.Join(b.faults, "\n"))
		}
	})
	b.tab = tab
	s.check(chromedp.Do(tab))
	messages, requests := chromedp.Console(tab), chromedp.Events(tab, network.RequestWillBeSent)
	watching.Go(func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleWarning || m.IsException()) {
				b.fault(m.String() + " " + m.URL)
			}
		}
	})
	watching.Go(func() {
		for r, err := range requests {
			// The browser's own date picker has a data: URL for its icon.
			if err == nil && !strings.HasPrefix(r.Request.URL, strings.TrimSuffix(b.base, "console/")) && !strings.HasPrefix(r.Request.URL, "data:") {
				b.fault("a request to " + r.Request.URL)
			}
		}
	})
	_, err := chromedp.CallBrowser(tab, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: b.downloads})
	s.check(err)
	if token == "" {
		s.check(chromedp.Do(tab, chromedp.Navigate(strings.TrimSuffix(b.base, "console/"))))
		return b
	}
	s.check(chromedp.Do(tab, chromedp.Navigate(b.base+"#token="+token)))
	b.sees("Log out")
	return b
}

func (b *browser) fault(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults = append(b.faults, text)
}

// eval runs the body of an async function, whose arguments are a, b and c, and gives its result as text.
func (b *browser) eval(body string, args ...any) string {
	b.t.Helper()
	list, err := json.Marshal(append([]any{}, args...))
	b.check(err)
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf("(async (a, b, c) => {%s})(...%s).then(String)", body, list), chromedp.EvalAwaitPromise))
	b.check(err)
	return result
}

// text is what the first element of a selector shows.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(`return document.querySelector(a)?.innerText ?? ''`, selector)
}

func (b *browser) seesIn(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(text, func() string { return b.text(selector) })
	}
}

func (b *browser) sees(texts ...string) {
	b.t.Helper()
	b.seesIn("body", texts...)
}

// open goes to a page, and waits until it is drawn.
func (b *browser) open(page string) {
	b.t.Helper()
	b.eval(`if (location.hash === a) return;
		await new Promise((resolve) => { addEventListener('hashchange', resolve, {once: true}); location.hash = a; })`, "#/"+page)
	b.settle()
}

func (b *browser) settle() {
	b.t.Helper()
	b.await("true", func() string { return b.eval(`return !document.querySelector('[aria-busy]')`) })
}

func (b *browser) openObject(path, tab string) {
	b.t.Helper()
	b.open("object?" + url.Values{"path": {path}, "tab": {tab}}.Encode())
}

// act waits for the last visible element of a selector that has a label, unless that is empty, and does something with it as e.
func (b *browser) act(selector, label, action string, value any) {
	b.t.Helper()
	b.await("\x01done", func() string {
		return b.eval(`const e = [...document.querySelectorAll(a)].findLast((e) => e.checkVisibility() && (!b || [e.innerText.split('\n')[0], e.ariaLabel].includes(b)));
			if (!e) return 'no ' + a + ' ' + b + ' in ' + document.body.innerText;
			`+action+`; return '\x01done'`, selector, label, value)
	})
}

// click also waits for the work that it starts.
func (b *browser) click(label string) {
	b.t.Helper()
	b.act("a, button, summary", label, "e.click()", nil)
	b.settle()
}

// set fills in the control with a name.
func (b *browser) set(name string, value any) {
	b.t.Helper()
	b.act(fmt.Sprintf("[name=%[1]q], :is(input, select, textarea)[aria-label=%[1]q]", name), "",
		`e[typeof c === 'boolean' ? 'checked' : 'value'] = c; for (const type of ['input', 'change']) e.dispatchEvent(new Event(type, {bubbles: true}))`, value)
}

func (b *browser) download(name string) string {
	b.t.Helper()
	b.click("Export CSV")
	var content []byte
	b.await("\n", func() string {
		content, _ = os.ReadFile(filepath.Join(b.downloads, name)) // it gets its name once it is whole
		return string(content)
	})
	return string(content)
}
