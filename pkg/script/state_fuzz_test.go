package script

import (
	"bytes"
	"errors"
	"testing"

	"penstock/pkg/alloctest"
	"penstock/pkg/lua53"
)

// FuzzState checks that a stored state is called damaged, or can be saved again and then stays the same.
func FuzzState(f *testing.F) {
	for _, seed := range []string{
		"", emptyState, "\x02\x07\x00", "\x01\x07\x03\x01\x02\x06\x01n\x03\xac\x02\x06\x01f\x05\x00\x00\x00\x00\x00\x00\x00\xc0\x00",
		"\x01\x07\x03\xff\xff\xff\x1f\x07\x01\x04\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01\x00\x00", "\x01\x07\x06\xff\xff\xff\xff\x0f",
	} {
		f.Add([]byte(seed))
	}
	vm := lua53.New(lua53.Options{})
	f.Cleanup(vm.Close)
	resave := func(stored []byte) ([]byte, error) {
		state, err := decodeState(vm, stored)
		if err != nil {
			return nil, err
		}
		return appendState(nil, state)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		var saved []byte
		var err error
		alloctest.AtMost(t, 1024*len(stored), func() { saved, err = resave(stored) })
		if _, refused := errors.AsType[*unsavable](err); refused || errors.Is(err, errStateDamaged) || errors.Is(err, errStateSize) {
			return
		}
		// Decoding may move integer keys into the table's list, so the order settles with the second save.
		second, secondErr := resave(saved)
		third, thirdErr := resave(second)
		if err := errors.Join(err, secondErr, thirdErr); err != nil || len(second) != len(saved) || !bytes.Equal(second, third) {
			t.Fatalf("%q was saved as %q, then %q, then %q: %v", stored, saved, second, third, err)
		}
	})
}
