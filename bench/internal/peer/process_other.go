//go:build !linux

package peer

import (
	"os"
	"os/exec"
)

// tether does nothing, since only Linux can end a child with its parent.
func tether(*exec.Cmd) {}

func kill(p *os.Process) { _ = p.Kill() }
