package input

// Full reports whether Take and Put would wait.
func (f *Feed) Full() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.open.full()
}
