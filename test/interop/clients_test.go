//go:build interop

package interop

import (
	"io"
	"os/exec"
	"testing"
)

// A library is one STOMP client.
type library struct {
	name string
	// version is the newest that it offers on its default settings.
	version string
	// start runs its driver until the test ends.
	start func(*testing.T) io.ReadWriter

	websocket, secure, sockJS bool
	beats                     bool
}

// Debian's python3-stomp is for the system's Python, which may not be the first on PATH.
const python = "/usr/bin/python3"

var libraries = []library{
	{name: "stomp.py-1.0", version: "1.0", start: program(python, "drivers/stomp_py.py", "10")},
	{name: "stomp.py-1.1", version: "1.1", start: program(python, "drivers/stomp_py.py", "11"), beats: true},
	{name: "stomp.py-1.2", version: "1.2", start: program(python, "drivers/stomp_py.py", "12"), beats: true},
	{name: "ruby-stomp", version: "1.0", start: program("ruby", "drivers/ruby_stomp.rb"), beats: true},
	{name: "net-stomp", version: "1.0", start: program("perl", "drivers/net_stomp.pl")},
	{name: "stompit", version: "1.2", start: program("node", "drivers/stompit.js"), beats: true},
	{name: "stompjs-node", version: "1.2", start: program("node", "drivers/stompjs_node.js"), beats: true, websocket: true},
	{name: "stompjs-chromium", version: "1.2", start: startTab, beats: true, websocket: true},
	{name: "sockjs-chromium", version: "1.2", start: startTab, beats: true, sockJS: true},
	goClientLibrary,
}

var goClientLibrary = library{name: "go-wss", version: "1.2", start: startGoClient, beats: true, websocket: true, secure: true}

// reaches reports whether the broker has a listener for this client.
func (l library) reaches(b *broker) bool {
	return (!l.websocket || b.url != "") && (!l.sockJS || !b.foreign())
}

func program(name string, args ...string) func(*testing.T) io.ReadWriter {
	return func(t *testing.T) io.ReadWriter {
		cmd := exec.CommandContext(t.Context(), name, args...)
		cmd.Stderr = t.Output()
		stdin, err := cmd.StdinPipe()
		must(t, err)
		stdout, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
		return struct {
			io.Reader
			io.Writer
		}{stdout, stdin}
	}
}
