package selector

import (
	"bytes"
	"slices"

	"xtomp/internal/work"
)

// A source is the header that a name in a selector stands for.
type source struct {
	header string
	jms    *jmsField // nil for a header under its own name
}

// A jmsField is a field of a JMS message, which STOMP carries in a header.
type jmsField struct {
	header string
	absent []byte // its value without the header, or nil for NULL
	ifTrue []byte // if set, the header is a flag, and this is the value when it is true
}

var jmsFields = map[string]*jmsField{
	"JMSCorrelationID": {header: "correlation-id"},
	"JMSDeliveryMode":  {header: "persistent", absent: []byte("NON_PERSISTENT"), ifTrue: []byte("PERSISTENT")},
	"JMSExpiration":    {header: "expires", absent: []byte("0")},
	"JMSMessageID":     {header: "message-id"},
	"JMSPriority":      {header: "priority", absent: []byte("4")},
	"JMSTimestamp":     {header: "timestamp"},
	"JMSType":          {header: "type"},
}

func sourceOf(name string) source {
	if field := jmsFields[name]; field != nil {
		return source{field.header, field}
	}
	return source{header: name}
}

func (s source) read(lookup Lookup) value {
	v, ok := lookup(s.header)
	switch {
	case s.jms == nil || ok && s.jms.ifTrue == nil:
	case ok && isTrue(v):
		v = s.jms.ifTrue
	default:
		v, ok = s.jms.absent, s.jms.absent != nil
	}
	if !ok {
		return value{}
	}
	return value{kind: header, text: v}
}

// A message is what a selector is evaluated against.
type message struct {
	header Lookup
	meter  *work.Meter
	reads  int
	known  map[source]value
}

// read returns a header. A selector can name one thousands of times, and its text can be
// slow to unescape or to parse, so after the first few reads that is done only once.
func (m *message) read(s source) value {
	const few = 16
	if m.reads++; m.reads <= few {
		return s.read(m.header)
	}
	v, ok := m.known[s]
	if !ok {
		if m.known == nil {
			m.known = map[source]value{}
		}
		v = s.read(m.header).withNumbers()
		m.known[s] = v
	}
	return v
}

// Effort, in the units of package work.
const (
	lookupEffort   = 4
	bytesPerEffort = 8
)

// test evaluates a condition.
func (m *message) test(n *node) truth {
	switch n.op {
	case opOr:
		return m.decide(n.args, yes)
	case opAnd:
		return m.decide(n.args, no)
	case opNot:
		return -m.test(n.args[0])
	case opIsNull:
		return truthOf(m.eval(n.args[0]).kind == null)
	case opEqual, opLess, opLessOrEqual:
		return compare(n.op, m.eval(n.args[0]), m.eval(n.args[1]))
	case opIn, opLike:
		return m.testString(n, m.eval(n.args[0]))
	default: // a header or a literal that stands alone
		return compare(opEqual, m.eval(n), yes.value())
	}
}

// decide evaluates AND or OR, which one decisive operand settles.
func (m *message) decide(operands []*node, decisive truth) truth {
	result := -decisive
	for _, n := range operands {
		switch m.test(n) {
		case decisive:
			return decisive
		case unknown:
			result = unknown
		}
	}
	return result
}

func (m *message) testString(n *node, v value) truth {
	switch {
	case v.kind == null:
		return unknown
	case n.op == opLike:
		p := pattern(n.strings)
		m.meter.Spend(len(p) + len(v.text)*p.fuzzy()/bytesPerEffort)
		return truthOf(p.match(v.text))
	default:
		_, found := slices.BinarySearchFunc(n.strings, v.text, bytes.Compare)
		return truthOf(found)
	}
}

func (m *message) eval(n *node) value {
	m.meter.Spend(1)
	switch n.op {
	case opLiteral:
		return n.value
	case opHeader:
		v := m.read(n.source)
		m.meter.Spend(lookupEffort + len(v.text)/bytesPerEffort)
		return v
	case opAdd, opSubtract, opMultiply, opDivide, opRemainder:
		return calculate(n.op, m.eval(n.args[0]), m.eval(n.args[1]))
	default:
		return m.test(n).value()
	}
}
