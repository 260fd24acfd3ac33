package model

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

// Every refusal by this package is one of these, by errors.Is.
var (
	ErrInvalid  = errors.New("invalid")
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	ErrDenied   = errors.New("denied")
	// ErrConflict says that a later change stands in the way.
	ErrConflict = errors.New("conflict")
)

// refusal is an error of a class whose name stays out of the message.
type refusal struct{ class, err error }

func (r refusal) Error() string   { return r.err.Error() }
func (r refusal) Unwrap() []error { return []error{r.class, r.err} }

// Refuse makes an error of a class, such as ErrNotFound, with only that message.
func Refuse(class error, format string, args ...any) error {
	return refusal{class, fmt.Errorf(format, args...)}
}

// Invalid makes an ErrInvalid with only that message.
func Invalid(format string, args ...any) error { return Refuse(ErrInvalid, format, args...) }

// Locate makes err an ErrInvalid that says where a property of an edit was
// written: "file:line: path: property: err". With no property, it means the object.
func Locate(edit *penstockv1.Edit, property string, err error) error {
	if property != "" {
		err = &schema.Error{Property: property, Err: err}
	}
	return locate(edit, refusal{ErrInvalid, err})
}

// locate takes the property from a *schema.Error in err, if there is one.
func locate(edit *penstockv1.Edit, err error) error {
	property := ""
	if e, ok := errors.AsType[*schema.Error](err); ok {
		property = e.Property
	}
	if path := edit.GetPath(); path != "" && !strings.HasPrefix(err.Error(), path+" ") && !errors.As(err, new(pathError)) {
		err = fmt.Errorf("%s: %w", path, err)
	}
	if edit.GetFile() == "" {
		return err
	}
	// A property that is missing has no line, but the section around it has.
	for LineOf(edit, property) == 0 && property != "" {
		property = property[:max(strings.LastIndexByte(property, '.'), 0)]
	}
	if line := LineOf(edit, property); line != 0 {
		return fmt.Errorf("%s:%d: %w", edit.File, line, err)
	}
	return fmt.Errorf("%s: %w", edit.File, err)
}

// LineOf gives the line on which an edit's property was written, or 0.
func LineOf(edit *penstockv1.Edit, property string) (line int) {
	for entry := range strings.SplitSeq(edit.Lines, "\n") {
		if number, name, ok := strings.Cut(entry, " "); ok && name == property {
			line, _ = strconv.Atoi(number)
		}
	}
	return line
}

func inProperty(property string, err error) error {
	return &schema.Error{Property: property, Err: err}
}
