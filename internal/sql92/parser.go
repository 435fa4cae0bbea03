package sql92

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const maxDepth = 100

// A parser has a method for each level of precedence. After its first error it sees only the end of the text.
type parser struct {
	lexer lexer
	token token // the next one
	depth int
	err   error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("SQL92 filter, at byte %d: %s", p.token.pos, fmt.Sprintf(format, args...))
	}
	p.token = token{}
}

func (p *parser) expected(what string) {
	if p.token.kind == endToken {
		p.fail("expected %s, found the end", what)
	} else {
		p.fail("expected %s, found %.40q", what, p.token.text)
	}
}

func (p *parser) advance() {
	if p.err != nil {
		return
	}
	p.token = p.lexer.next()
	switch t := p.token; {
	case t.kind == badToken && t.text == "'":
		p.fail("the string is not closed")
	case t.kind == badToken:
		p.fail("unexpected %q", t.text)
	}
}

// symbol returns the next token if it is an operator or a keyword.
func (p *parser) symbol() string {
	if p.token.kind != symbolToken {
		return ""
	}
	return p.token.text
}

func (p *parser) accept(symbol string) bool {
	if p.symbol() != symbol {
		return false
	}
	p.advance()
	return true
}

func (p *parser) require(symbol string) {
	if !p.accept(symbol) {
		p.expected(symbol)
	}
}

// predicate makes t a condition.
func (p *parser) predicate(t *term) *term {
	if t.isProperty() {
		t.test(asCondition)
	} else if !t.logical {
		p.fail("a number or a string is not a condition")
	}
	return t
}

func (p *parser) or() *term {
	t := p.and()
	for p.accept("OR") {
		p.predicate(t).test(junction(true, p.predicate(p.and())))
	}
	return t
}

func (p *parser) and() *term {
	t := p.equality()
	for p.accept("AND") {
		p.predicate(t).test(junction(false, p.predicate(p.equality())))
	}
	return t
}

func (p *parser) equality() *term {
	t := p.comparison()
	for {
		negated := p.symbol() == "<>"
		switch {
		case p.accept("="), p.accept("<>"):
			right := p.comparison()
			p.checkEquality(t, right)
			t.test(equalTo(right))
		case p.accept("IS"):
			negated = p.accept("NOT")
			p.require("NULL")
			t.test(isNull)
		default:
			return t
		}
		if negated {
			t.test(not)
		}
	}
}

func (p *parser) checkEquality(left, right *term) {
	switch {
	case left.isLiteral() && left.literal.kind == null, right.isLiteral() && right.literal.kind == null:
		p.fail("NULL cannot be compared: use IS NULL")
	case left.isLiteral() && right.isLiteral() && left.logical && !right.logical:
		p.fail("a boolean cannot be compared with a number or a string")
	}
}

func (p *parser) comparison() *term {
	t := p.unary()
	for {
		negated := p.accept("NOT")
		switch op := p.symbol(); {
		case p.accept("BETWEEN"):
			p.orderable(t).test(p.between(negated))
		case p.accept("IN"):
			if !t.isProperty() {
				p.fail("IN needs a property on its left")
			}
			t.test(memberOf(p.stringSet(), negated))
		case searchFunc(op) != nil:
			p.advance()
			t.test(search(searchFunc(op), p.stringLiteral(), negated))
		case negated:
			p.expected("a test such as IN or BETWEEN after NOT")
		case op == "<" || op == "<=" || op == ">" || op == ">=":
			p.advance()
			p.orderable(t).test(ordered(op, p.orderable(p.unary())))
		default:
			return t
		}
	}
}

func searchFunc(keyword string) func(s, part string) bool {
	switch keyword {
	case "CONTAINS":
		return strings.Contains
	case "STARTSWITH":
		return strings.HasPrefix
	case "ENDSWITH":
		return strings.HasSuffix
	}
	return nil
}

func (p *parser) orderable(t *term) *term {
	if t.logical || t.isLiteral() && !t.literal.isNumber() {
		p.fail("only numbers and properties can be ordered")
	}
	return t
}

func (p *parser) between(negated bool) step {
	low := p.orderable(p.unary())
	p.require("AND")
	high := p.orderable(p.unary())
	if negated {
		return both(true, ordered("<", low), ordered(">", high))
	}
	if low.isLiteral() && high.isLiteral() && compareNumbers(low.literal, high.literal) > 0 {
		p.fail("the bounds of BETWEEN are reversed")
	}
	return both(false, ordered(">=", low), ordered("<=", high))
}

func (p *parser) stringSet() map[string]bool {
	p.require("(")
	set := map[string]bool{p.stringLiteral(): true}
	for p.accept(",") {
		set[p.stringLiteral()] = true
	}
	p.require(")")
	return set
}

func (p *parser) stringLiteral() string {
	s := p.token.text
	if p.token.kind != stringToken {
		p.expected("a string")
	}
	p.advance()
	return s
}

func (p *parser) unary() *term {
	op := p.symbol()
	if op != "+" && op != "-" && op != "NOT" && op != "(" {
		return p.operand()
	}
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > maxDepth {
		p.fail("nested deeper than %d", maxDepth)
	}
	p.advance()
	if op == "(" {
		t := p.or()
		p.require(")")
		return t
	}
	t := p.unary()
	switch op {
	case "-":
		t.steps, t.logical = append(t.steps, negate), false
	case "NOT":
		p.predicate(t).test(not)
	}
	return t
}

func (p *parser) operand() *term {
	t := new(term)
	switch s, word := p.token.text, p.symbol(); {
	case p.token.kind == nameToken:
		t.name = s
	case p.token.kind == stringToken:
		t.literal = value{kind: text, text: s}
	case p.token.kind == integerToken:
		n, err := strconv.ParseInt(strings.TrimRight(s, "lL"), 10, 64)
		if err != nil {
			p.fail("%.40s does not fit 64 bits", s)
		}
		t.literal = value{kind: small, whole: n}
		if n > math.MaxInt32 {
			t.literal.kind = large
		}
	case p.token.kind == floatToken:
		f, err := strconv.ParseFloat(s, 64)
		if err != nil || f == 0 {
			p.fail("%.40s is out of range: a decimal must be finite and not zero", s)
		}
		t.literal = value{kind: double, real: f}
	case word == "TRUE" || word == "FALSE":
		t.literal, t.logical = boolean(word == "TRUE"), true
	case word == "NULL":
		t.logical = true
	default:
		p.expected("a property or a value")
	}
	p.advance()
	return t
}
