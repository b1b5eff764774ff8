package looptest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"xtomp/loop"
)

var clientCommands = strings.Fields("CONNECT SEND SUBSCRIBE UNSUBSCRIBE ACK NACK BEGIN COMMIT ABORT DISCONNECT")

// A Frame is one that a client sent.
type Frame struct {
	Command string
	// Destination is the frame's own, or that of the message which an ACK or NACK names.
	Destination string
	// Headers has the first value of each, and no passcode.
	Headers map[string]string
	Body    string
}

// String describes the frame in one line.
func (f Frame) String() string { return fmt.Sprintf("%s %.80q %.200q", f.Command, f.Headers, f.Body) }

// Frames returns the frames that clients have sent so far, oldest first, those
// that a fault hit included. It picks the ones with this command, and with a
// destination that matches this glob. Either may be empty. A STOMP frame counts as a CONNECT.
// Under a dialect "/queue/jobs" also finds the frames that call it "jobs", or by any other name.
//
// The record keeps the last 100,000 frames, in up to a sixteenth of max_memory.
// The directives record and max_memory change that.
func (b *Broker) Frames(command, destination string) (frames []Frame) {
	b.t.Helper()
	command = strings.ToUpper(command)
	if command != "" && !slices.Contains(clientCommands, command) {
		b.t.Fatalf("looptest: clients send no %s; their commands are %s", command, strings.Join(clientCommands, ", "))
	}
	for _, broker := range append(slices.Clip(b.stopped), b.running) {
		recorded, err := broker.Frames(command, destination)
		b.must(err)
		for _, r := range recorded {
			frames = append(frames, frameOf(r))
		}
	}
	return frames
}

func frameOf(r loop.RecordedFrame) Frame {
	f := Frame{Command: string(r.Command), Destination: r.Destination, Headers: map[string]string{}, Body: string(r.Body)}
	for _, h := range slices.Backward(r.Headers) {
		f.Headers[string(h.Name)] = string(h.Value)
	}
	if f.Command == "STOMP" {
		f.Command = "CONNECT"
	}
	return f
}

// Await is [Broker.Frames], but first waits until there are at least n and they
// have had their effect. So a message published after it has returned a SUBSCRIBE
// reaches that subscription. If they do not come, the test fails with what did.
func (b *Broker) Await(command, destination string, n int) []Frame {
	b.t.Helper()
	for timeout := time.After(b.Patience); ; {
		recorded := b.rig.Recorded()
		frames := b.Frames(command, destination)
		if len(frames) >= n {
			b.rig.Settle()
			return frames
		}
		select {
		case <-recorded:
		case <-timeout:
			b.t.Fatalf("looptest: waited %v for %d of %s to %s, and %d came. %s",
				b.Patience, n, cmp.Or(command, "any frame"), cmp.Or(destination, "any destination"), len(frames), b.story())
		}
	}
}

func (b *Broker) story() string {
	const most = 50
	all := b.Frames("", "")
	if len(all) == 0 {
		return "No client has sent anything."
	}
	story := "Clients have sent:"
	if len(all) > most {
		story = fmt.Sprintf("The record, which may have lost older ones, has %d frames. It ends with:", len(all))
	}
	for _, f := range all[max(0, len(all)-most):] {
		story += "\n\t" + f.String()
	}
	return story
}
