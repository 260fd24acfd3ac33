package model

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits of a path. A path is names after slashes, in which ^/ is a slash and ^^ a caret.
const (
	MaxPathBytes = 1024
	MaxPathDepth = 32
)

var (
	escaper   = strings.NewReplacer("^", "^^", "/", "^/")
	unescaper = strings.NewReplacer("^^", "^", "^/", "/")
)

// pathError quotes the path, which may not be fit to print.
type pathError struct{ path, fault string }

func (e pathError) Error() string { return fmt.Sprintf("path %.120q %s", e.path, e.fault) }
func (e pathError) Unwrap() error { return ErrInvalid }

// Escape makes a name one step of a path.
func Escape(name string) string { return escaper.Replace(name) }

// Clean checks an absolute path and drops a final slash. All else in this
// package expects clean paths. The root, "/", is clean but is no object.
func Clean(path string) (string, error) {
	if fault := pathFault(path); fault != "" {
		return "", pathError{path, fault}
	}
	if last := lastSlash(path); last > 0 && last == len(path)-1 {
		return path[:last], nil
	}
	return path, nil
}

func pathFault(path string) string {
	switch {
	case len(path) > MaxPathBytes:
		return fmt.Sprintf("is longer than %d bytes", MaxPathBytes)
	case isPrintableASCII(path):
	case !utf8.ValidString(path):
		return "is not valid UTF-8"
	case strings.ContainsFunc(path, unicode.IsControl):
		return "holds a control character"
	}
	if !strings.HasPrefix(path, "/") {
		return "must start with /, as in " + MasterPath
	}
	for depth, rest := 1, path[1:]; rest != ""; depth++ {
		var step string
		switch step, rest = cutStep(rest); {
		case depth > MaxPathDepth:
			return fmt.Sprintf("is more than %d names deep", MaxPathDepth)
		case step == "":
			return "holds an empty name"
		case step == "." || step == "..":
			return fmt.Sprintf("holds the name %q, which is not allowed", step)
		case strings.Contains(step, "^") && Escape(unescaper.Replace(step)) != step:
			return "holds a ^ that escapes nothing: write ^^ for ^, and ^/ for / within a name"
		}
	}
	return ""
}

func isPrintableASCII(text string) bool {
	for i := range len(text) {
		if text[i]-' ' > '~'-' ' {
			return false
		}
	}
	return true
}

// cutStep cuts at the first slash that is not escaped.
func cutStep(path string) (step, rest string) {
	for i := 0; i < len(path); i++ {
		switch path[i] {
		case '^':
			i++
		case '/':
			return path[:i], path[i+1:]
		}
	}
	return path, ""
}

func lastSlash(path string) int {
	if strings.IndexByte(path, '^') < 0 {
		return max(0, strings.LastIndexByte(path, '/'))
	}
	last := 0
	for i := 0; i < len(path); i++ {
		switch path[i] {
		case '^':
			i++
		case '/':
			last = i
		}
	}
	return last
}

// Resolve gives the clean path that name means: itself if it starts with a slash, else below base.
func Resolve(base, name string) (string, error) {
	switch {
	case name == "":
		return "", Invalid("the name is empty")
	case name[0] == '/':
		return Clean(name)
	}
	return Clean(below(base) + name)
}

// below is what the paths below path start with.
func below(path string) string {
	if path == "/" {
		return path
	}
	return path + "/"
}

// Split gives the names of a path, unescaped.
func Split(path string) []string {
	var names []string
	for rest := strings.TrimPrefix(path, "/"); rest != ""; {
		var step string
		step, rest = cutStep(rest)
		names = append(names, unescaper.Replace(step))
	}
	return names
}

// Dir gives the path one step up, which ends at "/".
func Dir(path string) string {
	if last := lastSlash(path); last > 0 {
		return path[:last]
	}
	return "/"
}

// Base gives a path's last name, unescaped.
func Base(path string) string {
	return unescaper.Replace(strings.TrimPrefix(path[lastSlash(path):], "/"))
}

// Within reports whether path is root or lies below it. Every path is within "/" and "".
func Within(path, root string) bool {
	rest, ok := strings.CutPrefix(path, root)
	return ok && (rest == "" || rest[0] == '/' || root == "/")
}
