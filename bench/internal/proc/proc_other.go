//go:build !linux

package proc

import (
	"runtime"
	"time"
)

// Read returns [ErrNoProc].
func Read(...int) (Usage, error) { return Usage{}, ErrNoProc }

// NeedDescriptors leaves the limit where the Go runtime has raised it.
func NeedDescriptors(int) error { return nil }

// Processor returns the machine's architecture.
func Processor() string { return runtime.GOARCH }

// Kernel returns the name of the system.
func Kernel() string { return runtime.GOOS }

// Sleep is [time.Sleep].
func Sleep(d time.Duration) { time.Sleep(d) }
