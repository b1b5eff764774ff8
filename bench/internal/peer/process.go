package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"
)

// A process is a child and the end of what it has printed.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	output chan struct{} // closed once all output is read

	mu   sync.Mutex
	tail []string
}

// spawn starts cmd and shows each line of its output to watch, if there is one.
func spawn(cmd *exec.Cmd, watch func(line string)) (*process, error) {
	from, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer to.Close()
	cmd.Stdout, cmd.Stderr = to, to
	tether(cmd)
	p := &process{cmd: cmd, exited: make(chan struct{}), output: make(chan struct{})}

	started := make(chan error)
	go func() {
		// The kernel sends Pdeathsig when the starting thread ends, so that thread is kept.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // the state is read from cmd
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		from.Close()
		return nil, err
	}
	go p.follow(from, watch)
	return p, nil
}

func (p *process) follow(output io.ReadCloser, watch func(line string)) {
	const linesKept = 20
	defer close(p.output)
	defer output.Close()
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if watch != nil {
			watch(lines.Text())
		}
		p.mu.Lock()
		p.tail = append(p.tail[max(0, len(p.tail)+1-linesKept):], lines.Text())
		p.mu.Unlock()
	}
	_, _ = io.Copy(io.Discard, output) // after an overlong line, the child must still not block
}

// death describes how the process ended, or is nil if it ends no sooner than wait.
func (p *process) death(wait time.Duration) error {
	select {
	case <-p.exited:
	case <-time.After(wait):
		return nil
	}
	select {
	case <-p.output:
	case <-time.After(time.Second):
	}
	return fmt.Errorf("it ended with %v%s", p.cmd.ProcessState, p.lastWords())
}

func (p *process) lastWords() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.tail) == 0 {
		return ""
	}
	return ", saying:\n  " + strings.Join(p.tail, "\n  ")
}

// await polls until ready returns true.
func (p *process) await(ctx context.Context, ready func() bool) error {
	const longest = 2 * time.Minute
	for deadline := time.Now().Add(longest); !ready(); {
		if err := errors.Join(ctx.Err(), p.death(20*time.Millisecond)); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("it was not listening after %v%s", longest, p.lastWords())
		}
	}
	return nil
}

// stop kills the process. Nothing that it holds is worth saving.
func (p *process) stop() {
	select {
	case <-p.exited:
	default:
		kill(p.cmd.Process)
		<-p.exited
	}
}

// freePorts returns loopback ports that were free a moment ago, for programs
// that cannot pick their own.
func freePorts(n int) ([]int, error) {
	ports := make([]int, n)
	for i := range ports {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		ports[i] = l.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}

// accepts reports whether something listens at address.
func accepts(address string) bool {
	c, err := net.DialTimeout("tcp", address, time.Second)
	if err == nil {
		c.Close()
	}
	return err == nil
}
