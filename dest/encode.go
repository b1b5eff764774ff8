package dest

import (
	"bytes"
	"slices"
	"strconv"

	"xtomp/frame"
)

// idRoom is left at the start of Data for the message-id line. The id is not
// known until the message reaches its owner, who should not have to copy it.
const idRoom = "message-id:00000000000000000000\n"

// An Encoder makes the Data of messages for one destination. It must be
// [Encoder.Reset] before use.
type Encoder struct {
	start []byte // what they all begin with, up to the value of content-length
}

// Reset names the destination.
func (e *Encoder) Reset(destination []byte) {
	e.start = append(e.start[:0], idRoom+"destination"...)
	e.start = frame.Header{Value: destination}.Append(e.start, frame.V12)
	e.start = append(e.start, "content-length:"...)
}

// Size returns the most bytes that [Encoder.Append] can append for a frame.
func (e *Encoder) Size(send *frame.Frame) int {
	escapable := 0
	for i := range send.Headers {
		h := &send.Headers[i]
		escapable += len(h.Name) + len(h.Value) + 1
	}
	return len(e.start) + len("268435456\n\n\x00") + 2*escapable + len(send.Body)
}

// Append appends the Data for a SEND frame. The publisher's headers keep their
// order, less repeats and those that only the broker may set.
func (e *Encoder) Append(buf []byte, send *frame.Frame) []byte {
	buf = append(buf, e.start...)
	buf = append(appendDecimal(buf, uint(len(send.Body))), '\n')
	for i := range send.Headers {
		if h := &send.Headers[i]; !reserved(h.Name) && !hasHeader(send.Headers[:i], h.Name) {
			buf = h.Append(buf, frame.V12)
		}
	}
	return append(append(append(buf, '\n'), send.Body...), 0)
}

// Encode makes the message for one SEND frame, in memory of its own.
func Encode(destination []byte, send *frame.Frame) Message {
	var e Encoder
	e.Reset(destination)
	return Message{Data: e.Append(make([]byte, 0, e.Size(send)), send)}
}

// appendDecimal is cheaper than strconv on numbers as short as lengths are.
func appendDecimal(buf []byte, n uint) []byte {
	if n >= 10 {
		buf = appendDecimal(buf, n/10)
	}
	return append(buf, '0'+byte(n%10))
}

func reserved(name []byte) bool {
	switch string(name) {
	case "subscription", "message-id", "destination", "content-length", "ack",
		"redelivered", "delivery-count", "dropped", "gap", "receipt", "transaction":
		return true
	}
	return false
}

func hasHeader(headers []frame.Header, name []byte) bool {
	return slices.ContainsFunc(headers, func(h frame.Header) bool { return bytes.Equal(h.Name, name) })
}

// Number gives freshly encoded messages their ids, which rise from first. It
// must be called once, before they are published.
func Number(msgs []Message, first uint64) {
	var line [len(idRoom)]byte
	var start int
	for i := range msgs {
		m, id := &msgs[i], first+uint64(i)
		if i == 0 || id%10 == 0 { // otherwise only the last digit differs
			line, start = idLine(id)
		}
		room := (*[len(idRoom)]byte)(m.Data)
		*room = line
		room[len(room)-2] = '0' + byte(id%10)
		m.ID, m.Data = id, m.Data[start:]
	}
}

// unnumbered returns a copy of a numbered message, in memory of its own, that can be given a new id.
func unnumbered(m *Message) Message {
	_, rest, _ := bytes.Cut(m.Data, []byte("\n"))
	return Message{Data: slices.Concat([]byte(idRoom), rest), Expires: m.Expires, Dead: m.Dead, Grouped: m.Grouped}
}

// numbered returns a freshly encoded message with the table's next id.
func (t *Table) numbered(m Message) Message {
	one := [...]Message{m}
	Number(one[:], t.IDs.Add(1)-1)
	return one[0]
}

// idLine returns idRoom with the line for an id at its end, and where that starts.
func idLine(id uint64) (line [len(idRoom)]byte, start int) {
	text := append(strconv.AppendUint(append(line[:0], "message-id:"...), id, 10), '\n')
	start = len(line) - len(text)
	copy(line[start:], text)
	return line, start
}
