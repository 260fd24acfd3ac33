//go:build cgo

package kafka

// The bundled librdkafka was built by a later MinGW than Debian 12's, whose C runtime lacks this.

// #include <errno.h>
// static int setErrno(int value) { errno = value; return 0; }
// int (*__imp__set_errno)(int) = setErrno;
import "C"
