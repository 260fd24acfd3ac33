package service

import (
	"cmp"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// MosquittoProgram finds the broker or one of its clients.
func MosquittoProgram(tb testing.TB, name string) string {
	tb.Helper()
	onPath, _ := exec.LookPath(name)
	program, err := exec.LookPath(cmp.Or(onPath, "/usr/sbin/"+name)) // a user's PATH often lacks sbin
	if err != nil {
		missing(tb, name, "install it (Debian: mosquitto and mosquitto-clients)")
	}
	return program
}

// StartBareMosquitto starts a broker with nothing on disk, no logins and no access rules, which is
// Mosquitto at its quickest. Settings are further lines of mosquitto.conf.
func StartBareMosquitto(tb testing.TB, settings ...string) (address string, pid int) {
	tb.Helper()
	dir, port := tb.TempDir(), FreePort(tb)
	const bare = "user root\nlog_dest none\npersistence false\nallow_anonymous true\n%s\nlistener %d 127.0.0.1\n"
	config := writeFile(tb, dir, "mosquitto.conf", fmt.Sprintf(bare, strings.Join(settings, "\n"), port))
	p := newProcess(tb, "Mosquitto", dir, MosquittoProgram(tb, "mosquitto"), "-c", config)
	p.start(tb, func() error { return listening(loopback(port)) })
	return loopback(port), p.cmd.Process.Pid
}
