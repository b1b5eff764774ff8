package peer

import (
	"os"
	"os/exec"
	"syscall"
)

// tether gives the child a process group of its own, and has the kernel kill it when the harness ends.
func tether(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// kill ends a tethered child and its group.
func kill(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
