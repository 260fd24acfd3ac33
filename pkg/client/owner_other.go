//go:build !unix

package client

import "os"

func copyOwner(*os.File, os.FileInfo) error { return nil }
