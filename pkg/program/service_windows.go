package program

import (
	"bytes"
	"context"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
)

// run calls main as a service if the service manager started the program, and else with the terminal's signals.
func run(root *cobra.Command, main body) int {
	if managed, err := svc.IsWindowsService(); err != nil || !managed {
		return interruptible(main)
	}
	if svc.Run("", handler{root, main}) != nil {
		return 1
	}
	return 0
}

type handler struct {
	root *cobra.Command
	main body
}

// Execute implements svc.Handler. Its first argument is the service's name.
func (h handler) Execute(args []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status) (ownCode bool, code uint32) {
	if log, err := eventlog.Open(args[0]); err == nil {
		defer log.Close()
		h.root.SetErr(events{log})
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	exit := make(chan int)
	go func() { exit <- h.main(ctx) }()
	status <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptShutdown}
	for {
		select {
		case code := <-exit:
			return code != 0, uint32(code)
		case request := <-requests:
			if request.Cmd == svc.Interrogate {
				status <- request.CurrentStatus
			} else {
				status <- svc.Status{State: svc.StopPending, WaitHint: uint32(stopLimit.Milliseconds())}
				stop()
			}
		}
	}
}

// events writes each line of the log to the event log.
type events struct{ log *eventlog.Log }

func (e events) Write(line []byte) (int, error) {
	report := e.log.Error // also what ends the program, which has no level
	switch _, level, _ := bytes.Cut(line, []byte(" level=")); {
	case bytes.HasPrefix(level, []byte("INFO")), bytes.HasPrefix(level, []byte("DEBUG")):
		report = e.log.Info
	case bytes.HasPrefix(level, []byte("WARN")):
		report = e.log.Warning
	}
	return len(line), report(1, strings.TrimSpace(string(line)))
}
