package pointfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/vqt"
)

// statusCodes has the OPC UA status codes by their names' letters and digits, in lower case.
var statusCodes = sync.OnceValue(func() map[string]uint32 {
	codes := map[string]uint32{
		"questionable": vqt.Uncertain, "goodnonspecific": vqt.Good, "uncertainnonspecific": vqt.Uncertain, "badnonspecific": vqt.Bad,
		"gut": vqt.Good, "unsicher": vqt.Uncertain, "schlecht": vqt.Bad, "bon": vqt.Good, "incertain": vqt.Uncertain, "mauvais": vqt.Bad,
	}
	for code, status := range ua.StatusCodes {
		codes[strings.ToLower(strings.TrimPrefix(status.Name, "Status"))] = uint32(code)
	}
	return codes
})

// qualities reads the quality column of one table. Many historians write the codes
// of OPC DA, whose 24 and 0 are bad, while as OPC UA codes they are good.
type qualities struct {
	scheme QualityScheme
	// zero and goodDA say that a 0 was seen, and a code such as 192.
	zero, goodDA bool
}

func (q *qualities) read(text string) (uint32, error) {
	code, err := ParseQuality(text)
	if err != nil || q.scheme == OPCUA || text[0]-'0' > 9 {
		return code, err
	}
	if q.scheme == OPCDA {
		return fromDA(code)
	}
	q.zero, q.goodDA = q.zero || code == 0, q.goodDA || code >= daGood && code <= math.MaxUint8
	if q.zero && q.goodDA || code > 0 && code < daGood {
		return 0, fmt.Errorf("the quality %s may be a code of OPC DA, where only those from 192 on are good: pass --quality opc-da or opc-ua", text)
	}
	return code, nil
}

// The two bits of an OPC DA code that give its class.
const daGood, daUncertain = 0xc0, 0x40

// fromDA keeps a code's class, and its cause if OPC UA has that. It drops the limit bits and the vendor's byte.
func fromDA(code uint32) (uint32, error) {
	if code > math.MaxUint16 {
		return 0, fmt.Errorf("the quality %d is no code of OPC DA: check --quality", code)
	}
	if status, known := daCauses()[code&0xfc]; known {
		return uint32(status), nil
	}
	switch code & daGood {
	case daGood:
		return vqt.Good, nil
	case daUncertain:
		return vqt.Uncertain, nil
	}
	return vqt.Bad, nil
}

var daCauses = sync.OnceValue(func() map[uint32]ua.StatusCode {
	return map[uint32]ua.StatusCode{
		4: ua.StatusBadConfigurationError, 8: ua.StatusBadNotConnected, 12: ua.StatusBadDeviceFailure, 16: ua.StatusBadSensorFailure,
		24: ua.StatusBadNoCommunication, 28: ua.StatusBadOutOfService, 32: ua.StatusBadWaitingForInitialData,
		68: ua.StatusUncertainLastUsableValue, 80: ua.StatusUncertainSensorNotAccurate, 84: ua.StatusUncertainEngineeringUnitsExceeded,
		88: ua.StatusUncertainSubNormal, 216: ua.StatusGoodLocalOverride,
	}
})

// ParseQuality reads good, uncertain or bad, or an OPC UA status code's number or name.
func ParseQuality(text string) (uint32, error) {
	switch {
	case strings.EqualFold(text, "good"):
		return vqt.Good, nil
	case strings.EqualFold(text, "uncertain"):
		return vqt.Uncertain, nil
	case strings.EqualFold(text, "bad"):
		return vqt.Bad, nil
	}
	digits, base := strings.TrimSuffix(text, ".0"), 10
	if len(text) > 2 && strings.EqualFold(text[:2], "0x") {
		digits, base = text[2:], 16
	}
	if code, err := strconv.ParseUint(digits, base, 32); err == nil {
		return uint32(code), nil
	}
	if code, named := statusCodes()[strings.Join(headingWords(text), "")]; named {
		return code, nil
	}
	return 0, fmt.Errorf("the quality %.60q is not good, uncertain, bad, or the number or name of an OPC UA status code", text)
}
