package wire

import "fmt"

const (
	longestHead = 64 << 10
	largestBody = 64 << 20
)

// An outline is what the head of a frame says about the whole of it.
type outline struct {
	kind eventKind
	// head is the length of what precedes the body. It is 0 if more must be read to tell.
	head, body int
	layout     layout
}

// A sizedDecoder parses a protocol in which each frame's head gives its length.
type sizedDecoder struct {
	protocol string
	// read outlines the frame that starts its input.
	read func(start []byte) (outline, error)
	// end follows the body of a delivery.
	end string

	buf   []byte // the frame so far
	frame outline
}

func (d *sizedDecoder) busy() bool      { return len(d.buf) > 0 }
func (d *sizedDecoder) trailer() string { return d.end }

func (d *sizedDecoder) layout(head []byte) layout {
	o, _ := d.read(head) // it has been read before
	return o.layout
}

func (d *sizedDecoder) next(in []byte) (e event, n int, err error) {
	const mostHeads = 256 // bytes that hold nearly any head
	had := len(d.buf)
	for d.frame.head == 0 {
		if n == len(in) {
			return event{}, n, nil
		}
		more := in[n:min(len(in), n+mostHeads)]
		d.buf, n = append(d.buf, more...), n+len(more)
		if d.frame, err = d.read(d.buf); err != nil {
			return event{}, n, err
		}
		if d.frame.head == 0 && len(d.buf) > longestHead || d.frame.body > largestBody {
			return event{}, n, notProtocol(d.protocol, d.buf)
		}
	}

	o, end := d.frame, ""
	if o.kind == delivery {
		end = d.end
	}
	size := o.head + o.body + len(end)
	n = min(len(in), size-had)
	if d.buf = append(d.buf[:had], in[:n]...); len(d.buf) < size {
		return event{}, n, nil
	}
	whole := d.buf
	d.buf, d.frame = d.buf[:0], outline{}
	if string(whole[o.head+o.body:]) != end {
		return event{}, n, notProtocol(d.protocol, whole)
	}
	return event{kind: o.kind, body: whole[o.head:][:o.body], token: whole[o.layout.token.from:o.layout.token.to]}, n, nil
}

func notProtocol(name string, text []byte) error {
	return fmt.Errorf("the broker's answer is not %s: %.40q", name, text)
}
