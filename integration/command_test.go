//go:build cgo

package integration_test

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/pkg/identity"
)

// wantFailure runs a command, which must exit with status 1 and name the cause on standard error.
func wantFailure(t *testing.T, cmd *exec.Cmd, cause ...string) {
	t.Helper()
	_, err := site.Output(cmd)
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok || exit.ExitCode() != 1 {
		t.Fatalf("got %v, want exit status 1", err)
	}
	wantText(t, string(exit.Stderr), cause...)
}

func runCommand(t *testing.T, program, data string, flags ...string) *exec.Cmd {
	return site.Command(bin, program, append([]string{"run", "--data", data, "--listen", service.FreeAddress(t)}, flags...)...)
}

func withEnv(cmd *exec.Cmd, variables ...string) *exec.Cmd {
	cmd.Env = append(cmd.Env, variables...)
	return cmd
}

func (p *plant) token(component string) string {
	p.t.Helper()
	token, err := p.Token(component)
	must(p.t, err)
	return token
}

func TestDemoBalancesAndCleansUp(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	out, err := site.Output(withEnv(site.Command(bin, "core", "demo", "--for", "1s"), "TMPDIR="+temp))
	must(t, err)
	wantText(t, out, "PENSTOCK_CONTEXT="+temp)
	if !regexp.MustCompile(`The ledger balances: all [1-9]\d* accepted`).MatchString(out) {
		t.Errorf("no points were delivered:\n%s", out)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v behind (%v)", left, err)
	}
}

func TestRunOnAnEmptyFolderFoundsNothing(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	for _, program := range []string{"core", "connector"} {
		wantFailure(t, runCommand(t, program, data), data, "--join", "core init")
	}
	// init refuses a folder that holds a node.
	found := []string{"init", "--data", data, "--address", service.FreeAddress(t)}
	_, err := site.Output(site.Command(bin, "core", found...))
	must(t, err)
	wantFailure(t, site.Command(bin, "core", found...), "holds a node already")
}

func TestBadJoinsAreRefusedAndSpendNoToken(t *testing.T) {
	t.Parallel()
	p, other := startMaster(t), startMaster(t)
	_, err := p.Token(connectorPath)
	if err == nil || !strings.Contains(err.Error(), "joined") {
		t.Errorf("asking for a token before the parent has joined gave %v", err)
	}
	wantFailure(t, runCommand(t, "connector", t.TempDir(), "--join", other.token(corePath)), "`core run`")

	p.joinCore()
	other.joinCore()
	good := p.token(connectorPath)
	wrong, err := identity.ParseJoinToken(good)
	must(t, err)
	wrong.Secret += "x"
	for name, c := range map[string]struct{ program, token, cause string }{
		"not a token":       {"connector", "hello", "not a join token"},
		"cut short":         {"connector", good[:len(good)-20], "damaged"},
		"wrong secret":      {"connector", wrong.Encode(), "token is wrong"},
		"of another system": {"connector", other.token(connectorPath), "another system"},
		"wrong program":     {"core", good, "`connector run`"},
	} {
		t.Run(name, func(t *testing.T) {
			wantFailure(t, runCommand(t, c.program, t.TempDir(), "--join", c.token, "--parent", p.core.Address), c.cause)
		})
	}

	p.joinConnector("--join", good)
	wantFailure(t, runCommand(t, "connector", t.TempDir(), "--join", good), "used")
	// On the folder that used it, the token is harmless.
	p.stop(p.connector)
	wantFailure(t, runCommand(t, "core", p.connector.Data), "`connector run`")
	must(t, p.connector.Start())
	p.await(connectorPath, "the connector to link", func(s site.Status) bool { return s.State == "good" })
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Parallel()
	p := startMaster(t)
	data, listen, health := filepath.Join(t.TempDir(), "core"), service.FreeAddress(t), service.FreeAddress(t)
	core := withEnv(site.Command(bin, "core", "run"),
		"PENSTOCK_DATA="+data, "PENSTOCK_LISTEN="+listen, "PENSTOCK_HTTP="+health, "PENSTOCK_JOIN="+p.token(corePath))
	runtime.LockOSThread() // the child dies with this thread, and so with the test
	must(t, core.Start())
	defer func() { _, _ = core.Process.Kill(), core.Wait() }()
	waitFor(t, "the health check", func() error {
		answer, err := http.Get("http://" + health + "/healthz")
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		if answer.StatusCode != http.StatusOK {
			return errors.New(answer.Status)
		}
		return nil
	})
	wantFailure(t, runCommand(t, "core", data), "in use")

	ctl := func(args ...string) *exec.Cmd {
		return withEnv(site.Command(bin, "ctl", args...), "PENSTOCK_CONTEXT="+p.ContextFile, "PENSTOCK_SERVER="+listen, "PENSTOCK_OUTPUT=json")
	}
	p.Master.Kill() // so that only the server of the variable can answer
	out, err := site.Output(ctl("status", corePath))
	must(t, err)
	wantText(t, out, `"address": "`+listen+`"`)
	out, err = site.Output(ctl("status", corePath, "-o", "yaml"))
	must(t, err)
	wantText(t, out, `- address: "`+listen+`"`)
	wantFailure(t, withEnv(ctl("status"), "PENSTOCK_TIMEOUT=soon"), "PENSTOCK_TIMEOUT")
}
