package program

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
	"golang.org/x/sys/windows/svc/mgr"

	"penstock/pkg/datafolder"
)

const (
	stopLimit    = 15 * time.Second
	restartDelay = 2 * time.Second
)

// ServiceCommands makes install, which takes the flags of a run command, and uninstall.
func ServiceCommands(run *cobra.Command) []*cobra.Command {
	install := &cobra.Command{Use: "install --data DIR", Short: "Install the node as a Windows service, and start it", Args: cobra.NoArgs, PreRunE: run.PreRunE}
	install.Flags().AddFlagSet(run.Flags())
	account := install.Flags().String("account", "", "run as this `account`, which needs no password (default one of the service's own)")
	install.RunE = managing(install, func(manager *mgr.Mgr, name string) error {
		data, err := filepath.Abs(run.Flag("data").Value.String())
		if err != nil {
			return err
		}
		args := []string{run.Name(), "--data", data}
		run.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && flag.Name != "data" {
				args = append(args, "--"+flag.Name+"="+flag.Value.String())
			}
		})
		return create(manager, name, cmp.Or(*account, `NT SERVICE\`+name), data, args)
	})
	uninstall := &cobra.Command{Use: "uninstall", Short: "Stop and remove the Windows service, and keep its data folder", Args: cobra.NoArgs}
	uninstall.RunE = managing(uninstall, remove)
	return []*cobra.Command{install, uninstall}
}

func managing(cmd *cobra.Command, work func(manager *mgr.Mgr, name string) error) func(*cobra.Command, []string) error {
	name := cmd.Flags().String("name", "", "the service's `name` (default penstock-core or penstock-connector)")
	return func(cmd *cobra.Command, _ []string) error {
		manager, err := mgr.Connect()
		if err != nil {
			return fmt.Errorf("reach the service manager, which takes an administrator: %w", err)
		}
		if *name == "" {
			*name = "penstock-" + cmd.Root().Name()
		}
		if err := errors.Join(work(manager, *name), manager.Disconnect()); err != nil {
			return fmt.Errorf("the service %s: %w", *name, err)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The service %s is %sed.\n", *name, cmd.Name())
		return err
	}
}

func create(manager *mgr.Mgr, name, account, data string, args []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	s, err := manager.CreateService(name, program, mgr.Config{
		Description: "Stores and forwards industrial time series.", StartType: mgr.StartAutomatic, ServiceStartName: account,
	}, args...)
	if err != nil {
		return err
	}
	defer s.Close()
	_ = eventlog.InstallAsEventCreate(name, eventlog.Error|eventlog.Warning|eventlog.Info) // an earlier installation may have left it
	if err := prepare(s, account, data); err != nil {
		return errors.Join(err, s.Delete())
	}
	return s.Start()
}

func prepare(s *mgr.Service, account, data string) error {
	sid, _, _, err := windows.LookupSID("", account)
	if err != nil {
		return fmt.Errorf("its account %s: %w", account, err)
	}
	return errors.Join(
		os.MkdirAll(data, 0o700), datafolder.Entrust(data, sid),
		s.SetRecoveryActions([]mgr.RecoveryAction{{Type: mgr.ServiceRestart, Delay: restartDelay}}, 0), s.SetRecoveryActionsOnNonCrashFailures(true),
	)
}

func remove(manager *mgr.Mgr, name string) error {
	s, err := manager.OpenService(name)
	if err != nil {
		return err
	}
	defer s.Close()
	status, err := s.Control(svc.Stop) // which fails if it has stopped already
	for deadline := time.Now().Add(stopLimit); err == nil && status.State != svc.Stopped && time.Now().Before(deadline); status, err = s.Query() {
		time.Sleep(100 * time.Millisecond)
	}
	_ = eventlog.Remove(name) // it may never have been installed
	return s.Delete()
}
