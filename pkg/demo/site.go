package demo

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"penstock/pkg/cli"
	"penstock/pkg/node"
	"penstock/pkg/node/founding"
	"penstock/pkg/program"
)

//go:embed plant.yaml
var plant []byte

// The objects of plant.yaml.
const (
	localCore = "/System/Core/Plant1"
	connector = localCore + "/Line3"
	pumps     = connector + "/Pumps"
	peaks     = localCore + "/Peaks"
	toBroker  = localCore + "/ToBroker"
	broker    = localCore + "/Broker"
)

const (
	anyPort = "127.0.0.1:0"
	// usualPort is the broker's in plant.yaml, where MQTT clients look by default.
	usualPort = "127.0.0.1:1883"
)

// site is three nodes in this process, linked over loopback as they would be over a network.
type site struct {
	dir  string
	log  *slog.Logger
	http string
	mqtt string
	// token is that of the console's user.
	token string
	stops []func() error
}

func (s *site) context() string { return filepath.Join(s.dir, "master", node.AdminFile) }

// freeAddress gives the first on which nothing listens.
func freeAddress(wishes ...string) (_ string, err error) {
	for _, wish := range wishes {
		var probe net.Listener
		if probe, err = net.Listen("tcp", wish); err == nil {
			return probe.Addr().String(), probe.Close()
		}
	}
	return "", err
}

// start gives the broker another port than the one wished for, if that is taken.
func (s *site) start(ctx context.Context, mqtt string) error {
	address, err := freeAddress(anyPort)
	if err == nil {
		s.mqtt, err = freeAddress(mqtt, anyPort)
	}
	if err != nil {
		return err
	}
	objects := bytes.Replace(plant, []byte(usualPort), []byte(s.mqtt), 1)
	file, data := filepath.Join(s.dir, "plant.yaml"), filepath.Dir(s.context())
	if err := errors.Join(founding.New(data, address), os.WriteFile(file, objects, 0o600)); err != nil {
		return err
	}
	master, err := s.run(ctx, node.Options{Data: data, HTTP: anyPort})
	if err != nil {
		return err
	}
	s.http = master.HTTPAddress()
	if _, err := s.ctl(ctx, "apply", "-f", file); err != nil {
		return err
	}
	for _, path := range []string{localCore, connector} {
		token, err := s.ctl(ctx, "token", path)
		if err == nil {
			_, err = s.run(ctx, node.Options{Data: filepath.Join(s.dir, filepath.Base(path)), Listen: anyPort, Join: token, Connector: path == connector})
		}
		if err != nil {
			return err
		}
	}
	token, err := s.ctl(ctx, "user", "add", "demo", "--role", "admin")
	s.token = strings.TrimSpace(token)
	return err
}

func (s *site) run(ctx context.Context, o node.Options) (*node.Node, error) {
	o.Log = s.log.With("node", filepath.Base(o.Data))
	n, err := node.New(ctx, o)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error, 1)
	go func() { stopped <- n.Run(ctx) }()
	s.stops = append(s.stops, func() error { stop(); return <-stopped })
	return n, nil
}

func (s *site) stop() (err error) {
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

// ctl runs a command as a user would, and gives its output.
func (s *site) ctl(ctx context.Context, args ...string) (string, error) {
	var out, complaint bytes.Buffer
	cmd := cli.NewCommand()
	// The flags keep the user's PENSTOCK_* variables from pointing the demo at a real system.
	cmd.SetArgs(append([]string{"--context", s.context(), "--server=", "--token=", "--output=table"}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(&complaint)
	if program.Execute(ctx, cmd) != 0 {
		return "", errors.New(strings.TrimSpace(complaint.String()))
	}
	return out.String(), nil
}
