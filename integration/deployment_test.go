//go:build cgo

package integration_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"penstock/integration/service"
	"penstock/integration/site"
)

func TestTheMultiSiteExampleRuns(t *testing.T) {
	t.Parallel()
	kafka, data := cluster.Get(t), t.TempDir()
	kafka.CreateTopic("plants", 1)
	var ports []string
	for range 7 {
		ports = append(ports, fmt.Sprint(service.FreePort(t)))
	}
	script := exec.Command("../deployments/multisite/run.sh", data, kafka.Address)
	script.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "PORTS="+strings.Join(ports, " "))
	script.Stderr = t.Output()
	must(t, script.Start())
	defer func() { must(t, errors.Join(script.Process.Signal(syscall.SIGTERM), script.Wait())) }()

	for _, item := range []string{"North/Line1/Pumps", "South/Line1/Tanks"} {
		waitFor(t, item+" reaching Kafka", func() error {
			if !slices.ContainsFunc(kafka.Consume("plants"), func(r service.Record) bool { return bytes.Contains(r.Value, []byte(item)) }) {
				return errors.New("no record has it")
			}
			return nil
		})
	}
	waitFor(t, "three voters", func() error {
		var members []struct{ Voter bool }
		out, err := site.Output(site.Command(bin, "ctl", "--context", filepath.Join(data, "master1", "admin.json"), "cluster", "-o", "json"))
		if err == nil {
			err = json.Unmarshal([]byte(out), &members)
		}
		if err == nil && fmt.Sprint(members) != "[{true} {true} {true}]" {
			err = fmt.Errorf("the votes are %v", members)
		}
		return err
	})
}
