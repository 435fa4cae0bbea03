package sql92

import (
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	badToken              // starts no token
	symbolToken           // an operator, or a keyword in upper case
	nameToken
	stringToken // its text is without the quoting
	integerToken
	floatToken
)

type token struct {
	kind tokenKind
	text string
	pos  int
}

// A lexer yields the longest token at each place, and only on demand: text that the parser never reaches is not checked.
type lexer struct {
	text string
	pos  int
	v5   bool
}

func (l *lexer) next() token {
	l.skipSpace()
	kind, text, n := l.scan(l.text[l.pos:])
	t := token{kind, text, l.pos}
	l.pos += n
	return t
}

func (l *lexer) skipSpace() {
	for {
		rest := strings.TrimLeft(l.text[l.pos:], " \t\n\r\f")
		l.pos = len(l.text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--") && strings.ContainsAny(rest, "\n\r"): // with no line end it is two minus signs
			l.pos += strings.IndexAny(rest, "\n\r")
		case strings.HasPrefix(rest, "/*") && strings.Contains(rest[2:], "*/"):
			l.pos += strings.Index(rest[2:], "*/") + len("/**/")
		default:
			return
		}
	}
}

// scan returns the token that s starts with, and its length in s.
func (l *lexer) scan(s string) (kind tokenKind, text string, n int) {
	switch {
	case s == "":
		return endToken, "", 0
	case s[0] == '\'':
		return scanString(s)
	case isDigit(s[0]) || s[0] == '.' && digits(s[1:]) > 0:
		kind, n = scanNumber(s)
		return kind, s[:n], n
	case isLetter(s[0]):
		for n < len(s) && (isLetter(s[n]) || isDigit(s[n])) {
			n++
		}
		if word := strings.ToUpper(s[:n]); l.isKeyword(word) {
			return symbolToken, word, n
		}
		return nameToken, s[:n], n
	case strings.HasPrefix(s, "<>"), strings.HasPrefix(s, "<="), strings.HasPrefix(s, ">="):
		return symbolToken, s[:2], 2
	case strings.Contains("=<>(),+-", s[:1]):
		return symbolToken, s[:1], 1
	}
	_, n = utf8.DecodeRuneInString(s)
	return badToken, s[:n], n
}

func (l *lexer) isKeyword(word string) bool {
	switch word {
	case "NOT", "AND", "OR", "BETWEEN", "IN", "IS", "TRUE", "FALSE", "NULL":
		return true
	}
	return l.v5 && searchFunc(word) != nil
}

func scanString(s string) (kind tokenKind, text string, n int) {
	for i := 1; i < len(s); i++ {
		if s[i] != '\'' {
			continue
		}
		n = i + 1 // a doubled quote ends the string too, if nothing later does
		if i++; i == len(s) || s[i] != '\'' {
			break
		}
	}
	if n == 0 {
		return badToken, "'", 1
	}
	return stringToken, strings.ReplaceAll(s[1:n-1], "''", "'"), n
}

func scanNumber(s string) (tokenKind, int) {
	whole := digits(s)
	n := whole
	if strings.HasPrefix(s[n:], ".") {
		n += 1 + digits(s[n+1:])
	}
	if e := n + 1; e < len(s) && (s[n] == 'e' || s[n] == 'E') {
		if s[e] == '+' || s[e] == '-' {
			e++
		}
		if exponent := digits(s[e:]); exponent > 0 {
			n = e + exponent
		}
	}
	switch {
	case n > whole:
		return floatToken, n
	case s[0] == '0':
		return integerToken, 1
	case n < len(s) && (s[n] == 'l' || s[n] == 'L'):
		n++
	}
	return integerToken, n
}

func digits(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || c == '$'
}
