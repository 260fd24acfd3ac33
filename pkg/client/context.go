package client

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Context is what a client needs to reach a node.
type Context struct {
	// Server is the node's HOST:PORT. Changing that of a loaded context implies OnlyServer.
	Server string `json:"server"`
	// Nodes is the addresses of the master's nodes, if Server is one of them. They are tried after it.
	Nodes []string `json:"nodes,omitempty"`
	// OnlyServer keeps the client from turning to any other node.
	OnlyServer bool `json:"only_server,omitempty"`
	// CA is the system's CA certificate in PEM form.
	CA string `json:"ca"`
	// Token is a user's bearer token.
	Token string `json:"token"`

	// The file that the context came from, and its server there.
	file, fileServer string
}

func (c Context) pinned() bool { return c.OnlyServer || c.file != "" && c.Server != c.fileServer }

// LoadContext reads a context from a JSON file, such as the admin.json that `core init`
// writes. A client keeps the file's list of nodes current, if it may write there.
func LoadContext(file string) (Context, error) {
	var c Context
	if err := readContext(file, &c); err != nil {
		return Context{}, err
	}
	c.file, c.fileServer = file, c.Server
	return c, nil
}

func readContext(file string, into any) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return fmt.Errorf("read the context: %w", err)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff")) // which some editors add
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is not a context file (JSON with server, ca and token): %w", file, err)
	}
	return nil
}

// RememberNodes lists the master's nodes in a context file, atomically. Its other keys, its mode and its owner stay.
func RememberNodes(file string, nodes []string) error {
	file, err := filepath.EvalSymlinks(file)
	if err != nil {
		return err
	}
	info, err := os.Stat(file)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() || info.Mode().Perm()&0o200 == 0 {
		return fmt.Errorf("%s is not a writable file", file)
	}
	var keys map[string]json.RawMessage
	if err := readContext(file, &keys); err != nil {
		return err
	}
	var server string
	var listed []string
	if err := json.Unmarshal(keys["server"], &server); err != nil {
		return fmt.Errorf("%s names no server: %w", file, err)
	}
	_ = json.Unmarshal(keys["nodes"], &listed) // then none is listed
	if slices.Equal(listed, nodes) || listed == nil && slices.Equal(nodes, []string{server}) {
		return nil
	}
	if keys["nodes"], err = json.Marshal(nodes); err != nil {
		return err
	}
	data, err := json.MarshalIndent(keys, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(file, info, append(data, '\n'))
}

func replaceFile(file string, like os.FileInfo, data []byte) error {
	next, err := os.CreateTemp(filepath.Dir(file), "."+filepath.Base(file)+"-*")
	if err != nil {
		return err
	}
	_, err = next.Write(data)
	if err = cmp.Or(err, next.Chmod(like.Mode().Perm()), copyOwner(next, like), next.Sync(), next.Close()); err == nil {
		err = os.Rename(next.Name(), file)
	}
	if err != nil {
		return errors.Join(err, os.Remove(next.Name()))
	}
	return nil
}
