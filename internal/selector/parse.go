package selector

import (
	"bytes"
	"slices"
	"unicode/utf8"
	"unsafe"
)

// A node is an expression. BETWEEN and the negated forms have no node of their
// own, but are built from comparisons and NOT.
type node struct {
	op   op
	kind kind // what it yields, if not NULL; integer stands for any computed number
	at   int  // where it starts in the text
	args []*node

	source  source   // opHeader
	value   value    // opLiteral
	strings [][]byte // opIn: the list, sorted. opLike: the pattern
}

type op uint8

const (
	opLiteral op = iota
	opHeader
	opOr
	opAnd
	opNot
	opIsNull
	opIn
	opLike
	opEqual
	opLess
	opLessOrEqual
	opAdd
	opSubtract
	opMultiply
	opDivide
	opRemainder
)

var (
	sums     = map[string]op{"+": opAdd, "-": opSubtract}
	products = map[string]op{"*": opMultiply, "/": opDivide, "%": opRemainder}
)

// A parser descends through the grammar, with one method for each level of precedence.
type parser struct {
	scanner
	depth      int // of nesting
	fuzzy      int // what counts toward MaxFuzzy
	size       int // of the nodes
	remainders int

	bareNot bool
}

func (p *parser) selector() *node {
	if len(p.text) > MaxLength {
		p.failf(MaxLength, "the selector is longer than %d bytes", MaxLength)
	}
	p.advance()
	if p.token.symbol == theEnd {
		p.failf(0, "the selector is empty")
	}
	root := p.want(boolean, p.or())
	if p.token.symbol != theEnd {
		p.expected("an operator")
	}
	return root
}

func (p *parser) or() *node  { return p.chain("OR", opOr, p.and) }
func (p *parser) and() *node { return p.chain("AND", opAnd, p.not) }

// chain gathers all the operands of AND or OR in one node.
func (p *parser) chain(keyword string, o op, operand func() *node) *node {
	first := operand()
	if p.token.symbol != keyword {
		return first
	}
	n := p.node(o, boolean, p.want(boolean, first))
	for p.accept(keyword) {
		n.args = append(n.args, p.want(boolean, operand()))
	}
	return n
}

func (p *parser) not() *node {
	if p.token.symbol == "NOT" {
		return p.negate(p.want(boolean, p.nested(p.afterNot)))
	}
	return p.predicate(p.sum())
}

func (p *parser) afterNot() *node {
	if p.token.symbol == "NOT" {
		return p.not()
	}
	left := p.sum()
	n := p.predicate(left)
	p.bareNot = p.bareNot || n != left
	return n
}

// predicate returns left itself if no operator follows it.
func (p *parser) predicate(left *node) *node {
	switch {
	case p.accept("="):
		return p.equal(left, p.sum())
	case p.accept("<>"):
		return p.negate(p.equal(left, p.sum()))
	case p.accept("<"):
		return p.numeric(opLess, boolean, left, p.sum())
	case p.accept("<="):
		return p.numeric(opLessOrEqual, boolean, left, p.sum())
	case p.accept(">"):
		return p.numeric(opLess, boolean, p.sum(), left)
	case p.accept(">="):
		return p.numeric(opLessOrEqual, boolean, p.sum(), left)
	case p.accept("IS"):
		n := p.node(opIsNull, boolean, left)
		if p.accept("NOT") {
			n = p.negate(n)
		}
		p.expect("NULL")
		return n
	}
	return p.membership(left)
}

// membership parses BETWEEN, IN or LIKE, with the NOT that may precede each.
func (p *parser) membership(left *node) *node {
	negated := p.accept("NOT")
	var n *node
	switch {
	case p.accept("BETWEEN"):
		return p.between(left, negated)
	case p.accept("IN"):
		n = p.in(left)
	case p.accept("LIKE"):
		n = p.like(left)
	case negated:
		p.expected("BETWEEN, IN or LIKE")
		return left
	default:
		return left
	}
	p.size += cap(n.strings) * int(unsafe.Sizeof([]byte{}))
	if negated {
		return p.negate(n)
	}
	return n
}

// between follows JMS, where NOT BETWEEN means below or above. A header that is
// no number is therefore neither between nor not between.
func (p *parser) between(n *node, negated bool) *node {
	low := p.sum()
	p.expect("AND")
	high := p.sum()
	if negated {
		return p.node(opOr, boolean, p.numeric(opLess, boolean, n, low), p.numeric(opLess, boolean, high, n))
	}
	return p.node(opAnd, boolean, p.numeric(opLessOrEqual, boolean, low, n), p.numeric(opLessOrEqual, boolean, n, high))
}

func (p *parser) in(left *node) *node {
	n := p.node(opIn, boolean, p.want(text, left))
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		n.strings = append(n.strings, p.string())
	}
	p.expect(")")
	slices.SortFunc(n.strings, bytes.Compare)
	return n
}

func (p *parser) like(left *node) *node {
	n := p.node(opLike, boolean, p.want(text, left))
	at := p.token.start
	source := p.string()
	var escape []byte
	if p.accept("ESCAPE") {
		escapeAt := p.token.start
		if escape = p.string(); utf8.RuneCount(escape) != 1 {
			p.failf(escapeAt, "ESCAPE takes one character")
		}
	}
	n.strings = compile(source, escape)
	if p.fuzzy += pattern(n.strings).fuzzy(); p.fuzzy > MaxFuzzy {
		p.failf(at, "the parts of LIKE patterns that have a _ between two %% are longer than %d bytes", MaxFuzzy)
	}
	return n
}

func (p *parser) sum() *node     { return p.arithmetic(sums, p.product) }
func (p *parser) product() *node { return p.arithmetic(products, p.operand) }

func (p *parser) arithmetic(operators map[string]op, operand func() *node) *node {
	n := operand()
	for {
		o, ok := operators[p.token.symbol]
		if !ok {
			return n
		}
		if o == opRemainder {
			if p.remainders++; p.remainders > maxRemainders {
				p.failf(p.token.start, "the selector has more than %d %% operators", maxRemainders)
			}
		}
		p.advance()
		n = p.numeric(o, integer, n, operand())
	}
}

func (p *parser) operand() *node {
	t := p.token
	n := p.node(opLiteral, t.value.kind)
	n.at, n.value = t.start, t.value
	switch t.symbol {
	case aLiteral:
		p.advance()
	case aName:
		n.op, n.kind, n.source = opHeader, header, sourceOf(p.text[t.start:t.end])
		p.advance()
	case "(":
		n = p.nested(p.or)
		p.expect(")")
	case "+", "-":
		// A sign subtracts from zero or adds to it. A signed literal stays a literal.
		n.kind, n.value = integer, value{kind: integer}
		operand := p.want(integer, p.nested(p.operand))
		if operand.op != opLiteral {
			return p.node(sums[t.symbol], integer, n, operand)
		}
		n.value = calculate(sums[t.symbol], n.value, operand.value)
		n.kind = n.value.kind
	case "NULL":
		p.failf(t.start, "NULL can only follow IS or IS NOT")
	default:
		p.expected("a header's name or a literal")
	}
	return n
}

// nested passes the token that opens a level of nesting, and parses what is inside.
func (p *parser) nested(inside func() *node) *node {
	if p.depth++; p.depth > MaxDepth {
		p.failf(p.token.start, "the selector is nested more than %d deep", MaxDepth)
	}
	p.advance()
	n := inside()
	p.depth--
	return n
}

func (p *parser) node(o op, yields kind, args ...*node) *node {
	n := &node{op: o, kind: yields, args: args}
	if len(args) > 0 {
		n.at = min(args[0].at, args[len(args)-1].at)
	}
	p.size += int(unsafe.Sizeof(*n) + unsafe.Sizeof(n))
	return n
}

func (p *parser) negate(n *node) *node { return p.node(opNot, boolean, n) }

func (p *parser) numeric(o op, yields kind, a, b *node) *node {
	return p.node(o, yields, p.want(integer, a), p.want(integer, b))
}

func (p *parser) equal(a, b *node) *node {
	if a.kind != header {
		p.want(a.kind, b)
	}
	return p.node(opEqual, boolean, a, b)
}

// want checks that an expression can yield this kind of value. A header can yield any.
func (p *parser) want(k kind, n *node) *node {
	if n.kind != header && n.kind.String() != k.String() {
		p.failf(n.at, "expected %v but found %v", k, n.kind)
	}
	return n
}

func (p *parser) string() []byte {
	v := p.token.value
	if v.kind != text {
		p.expected(text.String())
	}
	p.advance()
	return v.text
}

func (p *parser) accept(symbol string) bool {
	if p.token.symbol != symbol {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.expected(symbol)
	}
}

func (p *parser) expected(what string) {
	if t := p.token; t.symbol == theEnd {
		p.failf(t.start, "expected %s but found the end", what)
	} else {
		p.failf(t.start, "expected %s but found %.40q", what, p.text[t.start:t.end])
	}
}
