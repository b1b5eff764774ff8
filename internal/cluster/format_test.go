package cluster

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/names"
	"xtomp/internal/uplink"
)

// These are in users' streams. They may be added to, and never changed.
const (
	goldenStream   = "xtomp_xtomp_queue-jobs-eu_9d3f7320c1345dddce0cbaf0"
	goldenSubject  = "xtomp.xtomp.q./queue/jobs%2Eeu.%"
	goldenEnvelope = "\x01\x00\x00\x00" + "\x00\x00\x15" + "colour:red\\c \n\nbody\x00\xff"
	goldenTopic    = "\x01\x07\xac\x02\x05" + "\x01\x80\xa0\xb5\xe6\xb9\x33\x02\na" + "\x00\x00\x05k:v\n\n"
)

func TestStoredStreamsKeepTheirFormat(t *testing.T) {
	a, b, n := pair(t, queues)
	a.Connect().Send("/queue/jobs.eu", "body\x00\xff", `colour:red\c `, "content-length:6")
	_, js := n.admin()
	stream, err := js.Stream(t.Context(), goldenStream)
	if err != nil {
		t.Fatalf("the stream is now called %s: %v", namespace("xtomp").stream("/queue/jobs.eu"), err)
	}
	stored, err := stream.GetMsg(t.Context(), 1)
	if must(t, err); stored.Subject != goldenSubject || string(stored.Data) != goldenEnvelope {
		t.Errorf("stored %q on %s", stored.Data, stored.Subject)
	}

	must(t, stream.Purge(t.Context()))
	for _, payload := range []string{"\x02from a later release", goldenEnvelope} {
		_, err = js.Publish(t.Context(), goldenSubject, []byte(payload))
		must(t, err)
	}
	b.Connect().Subscribe("0", "/queue/jobs.eu").Message("body\x00\xff", `colour:red\c `)
	_, err = stream.Consumer(t.Context(), "all")
	must(t, err)
	eventually(t, "only the message that could not be read is left", func() bool { return depth(t, js, "/queue/jobs.eu") == 1 })
}

func TestTopicEnvelopeKeepsItsFormat(t *testing.T) {
	want := envelope{origin: 7, sequence: 300, previous: 5, messages: []uplink.Message{
		{Text: []byte("\na"), Dead: true, Expires: 1767862259712}, {Text: []byte("k:v\n\n")},
	}}
	if got, err := open([]byte(goldenTopic)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("opened %+v (error: %v)", got, err)
	}
	if got := want.appendTo(nil); string(got) != goldenTopic {
		t.Errorf("encoded %q", got)
	}
}

// Whatever opens must survive a round trip, and make exactly one MESSAGE each.
func FuzzEnvelope(f *testing.F) {
	for _, seed := range []string{goldenEnvelope, goldenTopic, "", "\x01\x00\x00\x00\x00\x00\x04\x00:\n\n", "\x01\x00\x00\x00\x00\x00\x06ack\\\n\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		e, err := open(payload)
		if err != nil {
			return
		}
		if again, err := open(e.appendTo(nil)); err != nil || !reflect.DeepEqual(again, e) {
			t.Fatalf("%+v came back as %+v (error: %v)", e, again, err)
		}
		for _, in := range e.messages {
			var send frame.Frame
			in.Parse(&send)
			msgs := []dest.Message{dest.Encode([]byte("d"), &send)}
			dest.Number(msgs, 1)
			wire := append([]byte("MESSAGE\n"), msgs[0].Data...)
			parser := frame.Parser{}
			got, n, fault := parser.Next(wire)
			if fault != nil || got == nil || n != len(wire) || !bytes.Equal(got.Body, send.Body) {
				t.Fatalf("%q became %q (error: %v)", in.Text, wire, fault)
			}
		}
	})
}

func TestSubjectsAreReversible(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "B", ".", "/", " ", "*", ">", "#", "%", "%2E", "\n", "é", "\xff", "$"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "name"), "")
		if names.Wildcard([]byte(name)) >= 0 {
			return
		}
		subject := namespace("c").topic(name)
		if strings.ContainsAny(subject, " \n*>") || strings.Contains(subject+".", "..") {
			t.Fatalf("%q has the subject %q", name, subject)
		}
		if back, ok := namespace("c").topicName(subject); !ok || back != name {
			t.Fatalf("%q came back from %q as %q", name, subject, back)
		}
	})
}
