package frame

import "bytes"

// ParseHeader reads back one line that [Header.Append] wrote for [V12], without
// its LF. The result points into the line unless the line has escapes.
func ParseHeader(line []byte) Header {
	name, value, _ := bytes.Cut(line, []byte(":"))
	if bytes.IndexByte(line, '\\') >= 0 {
		name, _ = appendUnescaped(nil, name, V12)
		value, _ = appendUnescaped(nil, value, V12)
	}
	return Header{name, value}
}
