package schema

import (
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest gives the candidate that a wrong name most likely meant, the first of
// equals, or "" if there are none.
func Nearest(name string, candidates []string) string {
	const longest = 256 // bounds the quadratic comparison
	name = strings.ToLower(name[:min(len(name), longest)])
	nearest, least := "", math.MaxInt
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(name, lower)
		// A word left out, as in "servers", counts as a small slip.
		if len(name) > 3 && strings.Contains(lower, name) {
			distance = min(distance, 2)
		}
		if distance < least {
			nearest, least = candidate, distance
		}
	}
	return nearest
}
