package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// choice is a flag with a fixed set of values.
type choice[T ~string] struct {
	value   *T
	allowed []string
}

func oneOf[T ~string](value *T, allowed ...T) pflag.Value {
	c := choice[T]{value: value}
	for _, v := range allowed {
		c.allowed = append(c.allowed, string(v))
	}
	return c
}

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string { return strings.Join(c.allowed, "|") }

func (c choice[T]) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.allowed, text) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = T(text)
	return nil
}
