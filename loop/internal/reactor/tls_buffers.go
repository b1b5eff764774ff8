package reactor

import (
	"bytes"
	"crypto/tls"
	"reflect"
	"unsafe"
)

// connBuffers are the input buffers of a tls.Conn. It keeps them for good, at the
// largest size that they ever had: about 5 kB after a handshake, and 40 kB after
// one large record. It has no way to free them, so they are found by reflection.
// With a Go whose fields differ they are all nil, and are left alone.
type connBuffers struct {
	raw   *bytes.Buffer // records, as they arrive
	plain *bytes.Reader // the unread part of one, decrypted in place
	hand  *bytes.Buffer // handshake messages
}

var (
	rawOffset   = offsetOf[bytes.Buffer]("rawInput")
	plainOffset = offsetOf[bytes.Reader]("input")
	handOffset  = offsetOf[bytes.Buffer]("hand")
)

// offsetOf returns where a tls.Conn has a field of this name and type, or -1.
func offsetOf[T any](name string) int {
	field, found := reflect.TypeFor[tls.Conn]().FieldByName(name)
	if !found || field.Type != reflect.TypeFor[T]() {
		return -1
	}
	return int(field.Offset)
}

func buffersOf(c *tls.Conn) connBuffers {
	if min(rawOffset, plainOffset, handOffset) < 0 {
		return connBuffers{}
	}
	base := unsafe.Pointer(c)
	return connBuffers{
		raw:   (*bytes.Buffer)(unsafe.Add(base, rawOffset)),
		plain: (*bytes.Reader)(unsafe.Add(base, plainOffset)),
		hand:  (*bytes.Buffer)(unsafe.Add(base, handOffset)),
	}
}

// borrow has the connection read into the loop's buffer, until release.
func (b connBuffers) borrow(loops *bytes.Buffer) {
	if b.raw != nil {
		loops.Reset()
		loops.Write(b.raw.Bytes())
		*b.raw = *loops
	}
}

// release leaves the connection nothing but the start of an unfinished record
// or handshake message. All of its plaintext must have been read.
func (b connBuffers) release(loops *bytes.Buffer) {
	if b.raw == nil {
		return
	}
	*loops = *b.raw
	*b.raw = *bytes.NewBuffer(append([]byte(nil), loops.Bytes()...))
	b.plain.Reset(nil)
	if b.hand.Len() == 0 {
		*b.hand = bytes.Buffer{}
	}
}
