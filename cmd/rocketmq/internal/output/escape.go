// Package output prints text, tables and JSON. Messages and brokers supply much of that text, so nothing but
// [Printer.Raw] lets a control character through.
package output

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// isControl reports whether a terminal may act on r and not show it: C0, DEL, C1, the marks that reorder text, and
// Unicode's line separators.
func isControl(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// Escape returns text as one line that is safe to show. Control characters and bytes that are not UTF-8 are written
// as in Go, such as \n and \x1b. A backslash stays as it is, so that a JSON body remains readable.
func Escape(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isControl) {
		return text
	}
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if isControl(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(text[:size])
			safe.WriteString(quoted[1 : len(quoted)-1])
		} else {
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}

// escapeLines is Escape for text whose line breaks are the program's own.
func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	return strings.Join(lines, "\n")
}

// escapeJSON escapes the control characters that package json leaves in strings. The value stays the same.
func escapeJSON(encoded []byte) []byte {
	var safe []byte
	copied := 0
	for i := 0; i < len(encoded); {
		if encoded[i] < 0x7f {
			i++
			continue
		}
		r, size := utf8.DecodeRune(encoded[i:])
		if isControl(r) {
			safe = fmt.Appendf(append(safe, encoded[copied:i]...), `\u%04x`, r)
			copied = i + size
		}
		i += size
	}
	if safe == nil {
		return encoded
	}
	return append(safe, encoded[copied:]...)
}

// An escaped value is formatted as usual, and then escaped.
type escaped struct{ value any }

func (e escaped) Format(f fmt.State, verb rune) {
	fmt.Fprint(f, Escape(fmt.Sprintf(fmt.FormatString(f, verb), e.value)))
}

// sprintf is fmt.Sprintf in which only the format can break a line.
func sprintf(format string, args ...any) string {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = escaped{arg}
	}
	return escapeLines(fmt.Sprintf(format, safe...))
}
