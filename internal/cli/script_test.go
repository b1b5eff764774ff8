package cli

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"xtomp/internal/stomptest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"xtomp": func() { os.Exit(Run(os.Args[1:])) }})
}

// TestScripts runs each file in testdata against the real command.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"await":   scriptAwait,
			"keypair": scriptKeyPair(stomptest.NewCertificate(t)),
			"login":   scriptLogin,
			"signal":  scriptSignal,
		},
	})
}

// scriptKeyPair is "keypair CERTIFICATE KEY", which writes a self-signed pair.
func scriptKeyPair(c stomptest.Certificate) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		for i, file := range []string{c.File, c.KeyFile} {
			ts.Check(os.WriteFile(ts.MkAbs(args[i]), []byte(ts.ReadFile(file)), 0o600))
		}
	}
}

// scriptAwait is "await FILE REGEXP", which waits until the file matches.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[1])
	for deadline := time.Now().Add(stomptest.Patience); ; time.Sleep(5 * time.Millisecond) {
		text, _ := os.ReadFile(ts.MkAbs(args[0]))
		if pattern.Match(text) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("%s never matched:\n%s", args[0], text)
		}
	}
}

// scriptSignal is "signal NAME PIDFILE".
func scriptSignal(ts *testscript.TestScript, _ bool, args []string) {
	pid, err := strconv.Atoi(strings.TrimSpace(ts.ReadFile(args[1])))
	ts.Check(err)
	ts.Check(unix.Kill(pid, unix.SignalNum("SIG"+args[0])))
}

// scriptLogin is "login SOCKET PASSCODE", which connects as the user app.
func scriptLogin(ts *testscript.TestScript, refused bool, args []string) {
	conn, err := net.Dial("unix", ts.MkAbs(args[0]))
	ts.Check(err)
	defer conn.Close()
	ts.Check(conn.SetDeadline(time.Now().Add(stomptest.Patience)))
	_, err = fmt.Fprintf(conn, "CONNECT\nlogin:app\npasscode:%s\n\n\x00", args[1])
	ts.Check(err)
	reply, err := bufio.NewReader(conn).ReadString(0)
	ts.Check(err)
	if strings.HasPrefix(reply, "CONNECTED") == refused {
		ts.Fatalf("the broker answered %q", reply)
	}
}
