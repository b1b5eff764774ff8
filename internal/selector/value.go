package selector

import (
	"bytes"
	"math"
	"strconv"
)

type kind uint8

const (
	null   kind = iota
	header      // text from a message, which takes the type of what it meets
	text
	boolean
	integer
	float
)

// String names the kind in errors, where the two kinds of number are one.
func (k kind) String() string {
	return [...]string{"NULL", "a header", "a string", "a condition", "a number", "a number"}[k]
}

// A value is what an expression yields. A boolean is the integer 0 or 1.
type value struct {
	kind                       kind
	parsed, isInteger, isFloat bool // see withNumbers
	integer                    int64
	float                      float64
	text                       []byte
}

// A truth is one of the three values of the logic. Its negative is its NOT.
type truth int8

const (
	no      truth = -1
	unknown truth = 0
	yes     truth = 1
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) value() value {
	if t == unknown {
		return value{}
	}
	return value{kind: boolean, integer: int64(max(t, 0))}
}

// convert reads a header as a kind of value, as Java's valueOf methods do: 1.5
// is no integer, and any word but true is false.
func (v value) convert(to kind) (value, bool) {
	if v.kind != header {
		return v, v.kind != null
	}
	switch to {
	case boolean:
		return truthOf(isTrue(v.text)).value(), true
	case integer, float:
		if v.parsed {
			return value{kind: to, integer: v.integer, float: v.float}, to == integer && v.isInteger || to == float && v.isFloat
		}
		return parseNumber(v.text, to)
	default:
		return value{kind: text, text: v.text}, true
	}
}

// withNumbers returns a header that need not be parsed again to be converted.
func (v value) withNumbers() value {
	i, isInteger := parseNumber(v.text, integer)
	f, isFloat := parseNumber(v.text, float)
	v.parsed, v.isInteger, v.isFloat, v.integer, v.float = true, isInteger, isFloat, i.integer, f.float
	return v
}

// number reads a header as whichever kind of number it spells.
func (v value) number() (value, bool) {
	if n, ok := v.convert(integer); ok {
		return n, true
	}
	return v.convert(float)
}

func (v value) asFloat() float64 {
	if v.kind == float {
		return v.float
	}
	return float64(v.integer)
}

func isTrue(b []byte) bool { return bytes.EqualFold(b, []byte("true")) }

func isDigit(c byte) bool { return c-'0' <= 9 }

// parseNumber checks the spelling first, because strconv allocates its errors.
func parseNumber(b []byte, as kind) (value, bool) {
	sign := signLength(b)
	unsigned := b[sign:]
	switch {
	case len(unsigned) == 0:
	case as == integer && digitsLength(unsigned) == len(unsigned):
		i, err := strconv.ParseInt(string(b), 10, 64)
		return value{kind: integer, integer: i}, err == nil
	case as == float && decimalLength(unsigned) == len(unsigned):
		f, err := strconv.ParseFloat(string(b), 64)
		return value{kind: float, float: f}, err == nil
	}
	return value{}, false
}

// decimalLength returns the length of the unsigned decimal number that s starts
// with, such as 7, 7., .5 or 1.5e-3.
func decimalLength[T string | []byte](s T) int {
	n := digitsLength(s)
	if n < len(s) && s[n] == '.' && n+digitsLength(s[n+1:]) > 0 {
		n += 1 + digitsLength(s[n+1:])
	}
	if n == 0 || n == len(s) || s[n] != 'e' && s[n] != 'E' {
		return n
	}
	exponent := n + 1 + signLength(s[n+1:])
	if digits := digitsLength(s[exponent:]); digits > 0 {
		return exponent + digits
	}
	return n
}

func digitsLength[T string | []byte](s T) (n int) {
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return n
}

func signLength[T string | []byte](s T) int {
	if len(s) > 0 && (s[0] == '+' || s[0] == '-') {
		return 1
	}
	return 0
}

// calculate does arithmetic as Java does: in integers unless an operand is a
// float. What has no result, such as a division by zero, is NULL.
func calculate(o op, a, b value) value {
	a, aOK := a.number()
	b, bOK := b.number()
	switch {
	case !aOK || !bOK || (o == opDivide || o == opRemainder) && b.asFloat() == 0:
		return value{}
	case a.kind == integer && b.kind == integer && o == opRemainder:
		return value{kind: integer, integer: a.integer % b.integer}
	case a.kind == integer && b.kind == integer:
		return value{kind: integer, integer: apply(o, a.integer, b.integer)}
	case o == opRemainder:
		return value{kind: float, float: math.Mod(a.asFloat(), b.asFloat())}
	default:
		return value{kind: float, float: apply(o, a.asFloat(), b.asFloat())}
	}
}

func apply[T int64 | float64](o op, a, b T) T {
	switch o {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	case opMultiply:
		return a * b
	default:
		return a / b
	}
}

// compare is false, not unknown, for a header that cannot be converted: JMS
// says so of values of unlike types.
func compare(o op, a, b value) truth {
	if a.kind == null || b.kind == null {
		return unknown
	}
	var aOK, bOK bool
	if a.kind == header && b.kind == header && o != opEqual { // only numbers have an order
		a, aOK = a.number()
		b, bOK = b.number()
	} else {
		a, aOK = a.convert(b.kind)
		b, bOK = b.convert(a.kind)
	}
	switch {
	case !aOK || !bOK:
		return no
	case a.kind == text:
		return truthOf(bytes.Equal(a.text, b.text))
	case a.kind == float || b.kind == float:
		return truthOf(holds(o, a.asFloat(), b.asFloat()))
	default:
		return truthOf(holds(o, a.integer, b.integer))
	}
}

func holds[T int64 | float64](o op, a, b T) bool {
	return a == b && o != opLess || a < b && o != opEqual
}
