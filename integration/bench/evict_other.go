//go:build !linux

package main

import "errors"

func evict(string) error { return errors.New("only Linux can take a file out of the page cache") }
