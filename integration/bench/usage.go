package main

import (
	"fmt"
	"os"
	"strings"

	"penstock/integration/site"
)

// The figures of a process are its name with these endings.
const (
	cpuSeconds = " cpu s"
	peakMiB    = " peak MiB"
)

// driver names this process, which sends the load and runs the peers' clients.
const driver = "driver"

// cpuTimes gives seconds by name. Where there is no /proc, it gives none.
func cpuTimes(processes map[string]int) map[string]float64 {
	const ticksPerSecond = 100 // fixed in Linux's interface
	times := map[string]float64{}
	for name, pid := range processes {
		var user, system float64
		// The command's name may hold spaces, so count from its end.
		stat := procFile(pid, "stat")
		if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > 12 {
			if _, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system); err == nil {
				times[name] = (user + system) / ticksPerSecond
			}
		}
	}
	return times
}

// addUsage records each process's CPU time since before, and its peak memory since its start.
func (f figures) addUsage(processes map[string]int, before map[string]float64) {
	for name, now := range cpuTimes(processes) {
		f[name+cpuSeconds] = now - before[name]
		// The driver's memory is the prepared load, which says nothing about either side.
		if peak, err := site.PeakMemory(processes[name]); err == nil && name != driver {
			f[name+peakMiB] = max(f[name+peakMiB], float64(peak)/(1<<20))
		}
	}
}

func procFile(pid int, name string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name)) // the figure is left out
	return string(content)
}
