package pointfile

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/vqt"
)

// statusCodes has the OPC UA status codes by their names' letters and digits, in lower case.
var statusCodes = sync.OnceValue(func() map[string]uint32 {
	codes := map[string]uint32{"questionable": vqt.Uncertain}
	for code, status := range ua.StatusCodes {
		codes[strings.ToLower(strings.TrimPrefix(status.Name, "Status"))] = uint32(code)
	}
	return codes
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
