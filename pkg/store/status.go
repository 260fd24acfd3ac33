package store

import (
	"errors"
	"strings"
	"time"
	"unicode"

	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	api "penstock/proto/penstock/v1"
)

// Status implements actor.Actor.
func (p *Post) Status() *api.ObjectStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	report, trouble := p.health.Report(), p.broken
	status := &api.ObjectStatus{
		State: actor.Good, LastError: aside.Brief(report.LastError), ScriptErrorCount: report.Errors,
		LastExecutionTime: timestamp(report.LastSuccess), ScriptErrorTime: timestamp(report.LastFailure),
		Calls: p.calls.Proto(), SinkErrorCount: p.sinkErrors.Load(),
	}
	if trouble == nil && p.connection != nil {
		trouble = p.connection.Trouble()
	}
	switch {
	case report.Bad && p.broken == nil:
		status.State = actor.Bad
	case trouble != nil:
		status.State, status.LastError = actor.Bad, aside.Brief(trouble.Error())
	}
	if report.Suspect != nil {
		status.Warnings = append(status.Warnings, skipHint(p.written.Path, report.Suspect.Last))
	}
	return status
}

// skipHint quotes the path for a shell.
func skipHint(path, last string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-", r)
	}
	if strings.ContainsFunc(path, special) {
		path = "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	}
	hint := "if one point is the cause, `ctl aside skip " + path + "` sets it aside and lets the rest flow"
	if last != "" {
		hint = "the last point read was " + last + "; " + hint
	}
	return hint
}

// Plain takes gRPC's wrapping off another node's refusal.
func Plain(err error) error {
	if s, ok := grpcstatus.FromError(err); ok && err != nil {
		return errors.New(s.Message())
	}
	return err
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
