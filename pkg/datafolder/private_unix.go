//go:build !windows

package datafolder

// makePrivate has nothing to add to the mode that the folder was made with.
func makePrivate(string) error { return nil }
