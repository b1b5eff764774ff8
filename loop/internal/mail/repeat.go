package mail

import (
	"bytes"
	"slices"
	"strconv"

	"xtomp/dest"
)

// A Template is the head of an encoded message, from which others can be made that
// differ only in their bodies.
type Template struct {
	head     []byte
	bodySize int // that it announces
	from, to int // where it does
}

// TemplateOf takes the Data of a message that has no id yet, and the size of its body.
func TemplateOf(data []byte, bodySize int) Template {
	const name = "\ncontent-length:"
	from := bytes.Index(data, []byte(name)) + len(name)
	return Template{data[:len(data)-bodySize-1], bodySize, from, from + bytes.IndexByte(data[from:], '\n')}
}

// Repeat adds a small message to the last op, which must be a [Publish], for the
// frame after the op's last.
func (b *Batch) Repeat(t *Template, body []byte) {
	b.reserve(len(t.head) + len("32768") + len(body) + 1)
	data := b.arena[len(b.arena):]
	if len(body) == t.bodySize {
		data = append(data, t.head...)
	} else {
		data = strconv.AppendInt(append(data, t.head[:t.from]...), int64(len(body)), 10)
		data = append(data, t.head[t.to:]...)
	}
	data = append(append(data, body...), 0)
	b.arena = b.arena[:len(b.arena)+len(data)]
	b.Messages = append(b.Messages, dest.Message{})
	b.Messages[len(b.Messages)-1].Data = slices.Clip(data)
	b.Size += len(data)
	b.Ops[len(b.Ops)-1].To++
}
