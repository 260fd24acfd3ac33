package site

import (
	"fmt"
	"os"
	"strings"
)

// PeakMemory is the most bytes that a process has had resident. Only Linux tells.
func PeakMemory(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kiB int64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kiB)
	return kiB << 10, err
}
