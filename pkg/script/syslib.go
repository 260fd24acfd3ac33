package script

import (
	"context"
	"encoding/base64"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/google/uuid"
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/kind"
	"penstock/pkg/lua53"
	"penstock/pkg/vqt"
)

func (in *Instance) openSyslib() {
	l := in.vm.L
	syslib := in.newTable(map[string]lua.LGFunction{
		"getvalue": in.getValue,
		"get":      in.getValue,
		"setvalue": in.setValue,
		"set":      in.setValue,

		"getrawhistory": in.getRawHistory,

		"getobject":        in.getObject,
		"getself":          in.getSelf,
		"getselfpath":      in.getSelfPath,
		"getcorepath":      in.componentPath(kind.Name.IsCore),
		"getconnectorpath": in.componentPath(func(k kind.Name) bool { return k == kind.ConnectorKind }),
		"getparentpath":    in.getParentPath,
		"splitpath":        in.splitPath,
		"getpropertyid":    in.getPropertyID,
		"getpropertyname":  getPropertyName,

		"now":          in.now,
		"currenttime":  in.now,
		"gettime":      in.getTime,
		"gettimeparts": in.getTimeParts,

		"isgoodstatus":      isStatus(func(q uint32) bool { return q < vqt.Uncertain }),
		"isuncertainstatus": isStatus(func(q uint32) bool { return q >= vqt.Uncertain && q < vqt.Bad }),
		"isbadstatus":       isStatus(func(q uint32) bool { return q >= vqt.Bad }),

		"log":      in.log,
		"sleep":    in.sleep,
		"uuid":     in.uuid,
		"enbase64": in.encodeBase64,
		"debase64": in.decodeBase64,

		"jsonvalue": in.jsonValue,
	})
	model := l.CreateTable(0, 1)
	model.RawSetString("codes", newCodeGroups(l))
	syslib.RawSetString("model", model)
	l.SetGlobal("syslib", syslib)
	l.SetGlobal("inmation", syslib)
}

func (in *Instance) now(l *lua.LState) int {
	return push(l, in.vm.Int(in.config.Now().UnixMilli()))
}

// Text has four digits for the year.
const (
	firstTime = -62_135_596_800_000 // 0001-01-01
	lastTime  = 253_402_300_799_999 // 9999-12-31
)

func checkTime(l *lua.LState) time.Time {
	ms, ok := l.Get(1).(lua.LNumber)
	if ok = ok && ms >= firstTime && ms <= lastTime; !ok {
		l.RaiseError("%s is not a time in milliseconds between the years 1 and 9999", describe(l.Get(1)))
	}
	return time.UnixMilli(int64(math.Floor(float64(ms)))).UTC()
}

func (in *Instance) getTime(l *lua.LState) int {
	text, ok := l.Get(1).(lua.LString)
	if !ok {
		return push(l, lua.LString(checkTime(l).Format("2006-01-02T15:04:05.000Z")))
	}
	t, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		l.RaiseError("%s is not a time such as 2020-01-31T08:00:00.000Z or 2020-01-31T09:00:00+01:00", describe(text))
	}
	return push(l, in.vm.Int(t.UnixMilli()))
}

func (in *Instance) getTimeParts(l *lua.LState) int {
	t := checkTime(l)
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	for _, part := range [...]int{year, int(month), day, hour, minute, second, t.Nanosecond() / nsPerMS} {
		l.Push(in.vm.Int(int64(part)))
	}
	return 7
}

func checkQuality(l *lua.LState, arg int) uint32 {
	return uint32(checkInteger(l, arg, "a quality", 0, math.MaxUint32))
}

func isStatus(test func(quality uint32) bool) lua.LGFunction {
	return func(l *lua.LState) int { return push(l, lua.LBool(test(checkQuality(l, 1)))) }
}

func (in *Instance) log(l *lua.LState) int {
	levels := [...]slog.Level{1: slog.LevelError, 2: slog.LevelWarn, 3: slog.LevelInfo, 4: slog.LevelDebug}
	level := levels[checkInteger(l, 1, "a log level", 1, 4)]
	message := in.vm.ToString(l.CheckAny(2))
	if details := l.Get(3); details != lua.LNil {
		message += ": " + in.vm.ToString(details)
	}
	in.config.Host.Log(level, message)
	return 0
}

// sleep has its own account against the timeout, whose clock stops during a
// wait. Otherwise a loop that sleeps would never be ended.
func (in *Instance) sleep(l *lua.LState) int {
	const longest = 1e12 // milliseconds that a Duration holds
	ms, ok := l.Get(1).(lua.LNumber)
	if ok = ok && ms >= 0; !ok {
		l.RaiseError("sleep takes a number of milliseconds, not %s", describe(l.Get(1)))
	}
	pause := time.Duration(min(float64(ms), longest) * nsPerMS)
	if timeout := in.config.Timeout; timeout > 0 && pause > timeout-in.slept {
		l.RaiseError("the call would sleep for longer than its timeout of %s", timeout)
	}
	in.slept += pause
	in.wait(l, func(ctx context.Context) error {
		select {
		case <-time.After(pause):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	return 0
}

func (in *Instance) uuid(l *lua.LState) int {
	id, err := uuid.NewRandomFromReader(in.config.Random)
	check(l, err)
	return push(l, lua.LString(id.String()))
}

func (in *Instance) encodeBase64(l *lua.LState) int {
	return push(l, toBase64(in.checkText(l, 1)))
}

func toBase64(data string) lua.LValue {
	return lua.LString(base64.StdEncoding.EncodeToString([]byte(data)))
}

// jsonValue gives a point's value in a form that JSON can hold, by its type code.
func (in *Instance) jsonValue(l *lua.LState) int {
	code := checkInteger(l, 2, "a type code", 0, 2*codeArray)
	switch v := l.Get(1).(type) {
	case *lua.LNilType:
		return push(l, in.vm.Null())
	case lua.LString:
		if code == codeOf(vqt.Bytes) {
			return push(l, toBase64(string(v)))
		}
	case *lua.LTable:
		if items, _ := lua53.List(v); code == codeOf(vqt.Bytes|vqt.Array) {
			list := in.vm.EmptyArray()
			l.Push(list) // so that it counts as memory while it grows
			for i, item := range items {
				data, ok := item.(lua.LString)
				if !ok {
					l.RaiseError("element %d of a list of bytes must be a string, not %s", i+1, describe(item))
				}
				in.vm.Set(list, in.vm.Int(int64(i+1)), toBase64(string(data)))
			}
			return 1
		}
	}
	return push(l, l.Get(1))
}

func (in *Instance) decodeBase64(l *lua.LState) int {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(in.checkText(l, 1), "=\r\n"))
	check(l, err)
	return push(l, lua.LString(data))
}
