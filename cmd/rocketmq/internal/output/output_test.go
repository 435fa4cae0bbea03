package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEscape(t *testing.T) {
	assert.Equal(t, `a\n\t\x1b\x7f\u009b\u202e\u2066\u200f\u2028\xff\xc2`, Escape("a\n\t\x1b\x7f\u009b\u202e\u2066\u200f\u2028\xff\xc2"))
	const plain = `订单 é {"a":"b\"c"} ` + "👩\u200d💻 \ufffd"
	assert.Equal(t, plain, Escape(plain))
}

func TestNoTextBreaksOutOfItsPlace(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\n", "\t", "\x1b", "\x7f", "\u009b", "\x9b", "\xff", "\u202e", `\`, "%s"}))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		var printed bytes.Buffer
		p := NewPrinter(&printed)
		p.JSONLine(text)
		var decoded string
		require.NoError(t, json.Unmarshal(printed.Bytes(), &decoded))
		require.Equal(t, string([]rune(text)), decoded)

		p.Printf("%s %v %q %5s\n", text, errors.New(text), text, []byte(text))
		table := p.Table()
		table.Row(text, text)
		table.Print()
		require.True(t, utf8.Valid(printed.Bytes()))
		var controls []rune
		for _, r := range printed.String() {
			if unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
				controls = append(controls, r)
			}
		}
		require.Equal(t, "\n\n\n", string(controls))
	})
}

func TestAStatusIsOnlyForATerminalAndGivesWay(t *testing.T) {
	for terminal, want := range map[bool]string{false: "line\n", true: "1\r\x1b[K2\r\x1b[Kline\n"} {
		var printed bytes.Buffer
		p := &Printer{w: &printed, terminal: terminal}
		p.Status("1")
		p.Status("2")
		p.Printf("line\n")
		p.Status("")
		assert.Equal(t, want, printed.String())
	}
}

func TestOnlyAClosedPipeIsNoFault(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	p := NewPrinter(writer)
	p.Printf("x")
	assert.ErrorIs(t, p.Err(), ErrClosedPipe)

	require.NoError(t, writer.Close())
	p = NewPrinter(writer)
	p.Printf("x")
	assert.ErrorContains(t, p.Err(), "cannot write the output")
}
