//go:build !linux

package loop

import (
	"errors"
	"math"
	"syscall"
)

// freeDescriptors knows no limit. Accepting copes when it meets one.
func freeDescriptors() int { return math.MaxInt32 }

func limitUnsent(string, string, syscall.RawConn) error { return nil }

func setBacklog(syscall.Conn, int) error { return errors.New("backlog= works only on Linux") }
