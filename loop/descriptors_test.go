package loop_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"xtomp/internal/stomptest"
)

const childVariable = "LOOP_TEST_CHILD"

// TestChildWithFewDescriptors is the broker of the tests below, since a limit
// on descriptors holds for a whole process. It obeys lines on its input.
func TestChildWithFewDescriptors(t *testing.T) {
	if os.Getenv(childVariable) == "" {
		t.Skip("other tests run this one in a process of its own")
	}
	stomptest.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: 128}))
	b := stomptest.Start(t, "")
	fmt.Println(b.Addr())
	var hoard []int
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); fmt.Println("done") {
		switch orders.Text() {
		case "use every descriptor":
			for fd, err := syscall.Dup(0); err == nil; fd, err = syscall.Dup(0) {
				hoard = append(hoard, fd)
			}
		case "await a failure to accept":
			b.Log.Await("too many open files")
		case "give them back":
			for _, fd := range hoard {
				stomptest.Must(t, syscall.Close(fd))
			}
		}
	}
}

func startChild(t *testing.T) (address string, order func(string)) {
	child := exec.Command(os.Args[0], "-test.run=^TestChildWithFewDescriptors$")
	child.Env, child.Stderr = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0"), os.Stderr
	in, err := child.StdinPipe()
	stomptest.Must(t, err)
	out, err := child.StdoutPipe()
	stomptest.Must(t, err)
	stomptest.Must(t, child.Start())
	t.Cleanup(func() {
		_ = in.Close()
		rest, _ := io.ReadAll(out)
		if err := child.Wait(); err != nil {
			t.Errorf("the child: %v\n%s", err, rest)
		}
	})
	answers := bufio.NewScanner(out)
	answers.Scan()
	return answers.Text(), func(line string) {
		t.Helper()
		if _, err := fmt.Fprintln(in, line); err != nil || !answers.Scan() || answers.Text() != "done" {
			t.Fatalf("told to %s, the child said %q (error: %v)", line, answers.Text(), err)
		}
	}
}

func TestMoreClientsThanDescriptors(t *testing.T) {
	t.Parallel()
	address, _ := startChild(t)
	var crowd, served []*stomptest.Client
	for range 300 {
		c := stomptest.Dial(t, address)
		_ = c.TryWrite("CONNECT\n\n\x00") // it may have been refused already
		crowd = append(crowd, c)
	}
	for _, c := range crowd {
		switch f, err := c.Read(); {
		case f.Command == "CONNECTED":
			served = append(served, c.Subscribe("0", "memtop"))
		case f.Get("message") == "conn flup":
			checkCause(t, f, "worker_rlimit_nofile")
		default:
			t.Fatalf("got %v (error: %v)", f, err)
		}
	}
	if len(served) < 32 {
		t.Fatalf("128 descriptors served only %d clients", len(served))
	}
	served[0].Send("memtop", "still serving")
	for _, c := range served {
		c.Message("still serving")
		c.CloseWrite()
		c.Closed()
	}
	stomptest.Dial(t, address).Connect().Sync()
}

func TestAcceptingResumesAfterTheProcessRanOut(t *testing.T) {
	t.Parallel()
	address, order := startChild(t)
	early := stomptest.Dial(t, address).Connect().Subscribe("0", "memtop")
	order("use every descriptor")
	crowd := []*stomptest.Client{stomptest.Dial(t, address), stomptest.Dial(t, address)}
	order("await a failure to accept")
	early.Send("memtop", "still serving")
	early.Message("still serving")
	for _, c := range crowd {
		c.Close()
	}
	order("give them back")
	stomptest.Dial(t, address).Connect().Sync()
}
