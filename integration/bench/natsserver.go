package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"penstock/integration/site"
)

// buildNATS gives the path of the server that go.mod pins.
func buildNATS() (string, error) {
	out, err := site.Output(exec.Command("go", "tool", "-n", "nats-server"))
	if err != nil {
		return "", fmt.Errorf("build nats-server (run this from integration/bench): %w", err)
	}
	return strings.TrimSpace(out), nil
}

func (j *job) reserveAddress() (string, error) {
	address, claim, err := site.ReserveAddress()
	if err == nil {
		j.atEnd(func() { claim.Close() })
	}
	return address, err
}

// startNATS runs a server until the job ends, and connects to it.
func (j *job) startNATS(name, config string) (conn *nats.Conn, pid int, err error) {
	program, err := j.natsServer()
	if err != nil {
		return nil, 0, err
	}
	address, err := j.reserveAddress()
	if err != nil {
		return nil, 0, err
	}
	file := filepath.Join(j.dir, name+".conf")
	config = fmt.Sprintf("server_name: %s\nlisten: %q\nlog_file: %q\n%s\n", name, address, file+".log", config)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, 0, err
	}
	cmd := site.Command(filepath.Dir(program), filepath.Base(program), "-c", file)
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, 0, err
	}
	j.atEnd(func() {
		_ = cmd.Process.Kill() // fails only if it has exited
		_ = cmd.Wait()         // reports the signal
	})
	err = retry(func() (err error) {
		conn, err = nats.Connect("nats://"+address, nats.NoReconnect())
		return err
	})
	if err != nil {
		return nil, 0, fmt.Errorf("connect to the NATS %s: %w", name, err)
	}
	j.atEnd(conn.Close)
	return conn, cmd.Process.Pid, nil
}

func retry(attempt func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := attempt(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
