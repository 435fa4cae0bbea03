package protocol

import (
	"bytes"
	"fmt"
	"regexp"
)

// looseNumber matches a number as Java may write it. Its groups are the minus sign, and the rest without leading zeros
// and without the letter for its type.
var looseNumber = regexp.MustCompile(`^(?:\+|(-))?0*(\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)[BSLFD]?$`)

// standardSyntax rewrites the syntax that RocketMQ's JSON readers take beyond the standard's: a byte order mark,
// comments, single quotes, bare keys, spare commas, Java's numbers and sets, and more in strings.
// It checks nothing. What is malformed stays so, for the decoder to refuse.
func standardSyntax(in []byte) []byte {
	w := syntaxRewriter{rest: bytes.TrimPrefix(in, []byte("\ufeff")), out: make([]byte, 0, len(in))}
	for w.skipSpace(); len(w.rest) > 0; w.skipSpace() {
		switch c := w.rest[0]; c {
		case ',':
			w.take(1)
			w.commaDue = w.afterValue
		case '}', ']':
			w.out = append(w.out, w.take(1)...)
			w.commaDue, w.afterValue = false, true
		case '{', '[', ':':
			w.beginToken()
			w.out = append(w.out, w.take(1)...)
		case '"', '\'':
			w.beginToken()
			w.rewriteString()
		default:
			if w.afterValue && !w.commaDue {
				w.out = append(w.out, ' ') // two words must not become one
			}
			w.beginToken()
			w.rewriteWord()
		}
	}
	return w.out
}

type syntaxRewriter struct {
	rest, out  []byte
	afterValue bool // out ends with a whole value
	commaDue   bool // a comma is held back until it is known that something follows it
}

// take returns the next n bytes, or as many as are left.
func (w *syntaxRewriter) take(n int) []byte {
	n = min(n, len(w.rest))
	taken := w.rest[:n]
	w.rest = w.rest[n:]
	return taken
}

// skipSpace skips comments too, and control characters such as the zero at the end of a C string.
func (w *syntaxRewriter) skipSpace() {
	for len(w.rest) > 0 {
		switch {
		case w.rest[0] <= ' ':
			w.take(1)
		case bytes.HasPrefix(w.rest, []byte("//")):
			_, w.rest, _ = bytes.Cut(w.rest, []byte("\n"))
		case bytes.HasPrefix(w.rest, []byte("/*")):
			_, w.rest, _ = bytes.Cut(w.rest[2:], []byte("*/"))
		default:
			return
		}
	}
}

func (w *syntaxRewriter) beginToken() {
	if w.commaDue {
		w.out = append(w.out, ',')
	}
	w.commaDue, w.afterValue = false, false
}

func (w *syntaxRewriter) rewriteString() {
	quote := w.take(1)[0]
	w.out = append(w.out, '"')
	for len(w.rest) > 0 {
		switch c := w.take(1)[0]; {
		case c == quote:
			w.out = append(w.out, '"')
			w.afterValue = true
			return
		case c == '"':
			w.out = append(w.out, `\"`...)
		case c < ' ':
			w.out = fmt.Appendf(w.out, `\u%04x`, c)
		case c == '\\':
			w.rewriteEscape()
		default:
			w.out = append(w.out, c)
		}
	}
}

// rewriteEscape takes the character after a backslash.
func (w *syntaxRewriter) rewriteEscape() {
	switch escaped := string(w.take(1)); escaped {
	case "'":
		w.out = append(w.out, '\'')
	case "x": // two hexadecimal digits follow
		w.out = append(w.out, `\u00`...)
	default:
		w.out = append(w.out, `\`+escaped...)
	}
}

// rewriteWord takes a bare key, a number, or a word such as true.
func (w *syntaxRewriter) rewriteWord() {
	length := 1
	for length < len(w.rest) && !endsWord(w.rest[length]) {
		length++
	}
	word := w.take(length)
	w.skipSpace()
	isSetType := string(word) == "Set" || string(word) == "TreeSet"
	switch {
	case isSetType && bytes.HasPrefix(w.rest, []byte("[")):
		return
	case bytes.HasPrefix(w.rest, []byte(":")):
		w.out = append(w.out, quoted(string(word))...)
	default:
		w.out = append(w.out, looseNumber.ReplaceAll(word, []byte("$1$2"))...)
	}
	w.afterValue = true
}

func endsWord(c byte) bool { return c <= ' ' || bytes.IndexByte([]byte(`{}[]:,"'/`), c) >= 0 }
