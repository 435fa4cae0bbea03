package send

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readAll returns the bodies up to the end or the first bad line, and that line's number.
func readAll(input io.Reader, isJSON bool) (bodies []string, badLine int64, err error) {
	reader := newLineReader(input, isJSON)
	for {
		l, err := reader.next()
		if err != nil {
			return bodies, l.number, err
		}
		bodies = append(bodies, string(l.msg.Body))
	}
}

func TestHowAFileWasSavedDoesNotChangeItsMessages(t *testing.T) {
	for _, layout := range []string{"A\nB\n", "A\nB", "\ufeffA\r\nB\r\n", "\ufeff\r\n\nA\n \t\n\nB\n\n", "\ufeffA\n\ufeffB\r"} {
		for isJSON, lines := range map[bool]*strings.Replacer{
			false: strings.NewReplacer("A", "é", "B", " b "),
			true:  strings.NewReplacer("A", `{"body":"é"}`, "B", ` {"body_base64":"IGIg"} `),
		} {
			bodies, _, err := readAll(iotest.OneByteReader(strings.NewReader(lines.Replace(layout))), isJSON)
			require.ErrorIs(t, err, io.EOF)
			assert.Equal(t, []string{"é", " b "}, bodies, "%q", layout)
		}
	}
}

func TestABadLineIsNamedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		`hello`:                             "not a JSON object",
		`[{"body":"a"}]`:                    "not a JSON object",
		`{`:                                 "does not end on this line",
		`{"body":"a"},`:                     "more follows",
		`{"body":"a"}{"body":"b"}`:          "more follows",
		`{"body":"a","shardingKey":"k"}`:    `no field "shardingKey"`,
		`{"body":{"id":1}}`:                 `"body" cannot hold a JSON object`,
		`{"tag":"t"}`:                       "neither",
		`{"body":"a","body_base64":"YQ=="}`: "both",
		`{"body_base64":"!"}`:               "base64",
		`{"body":"a","inexact":true}`:       "not UTF-8",
		"{\"body\":\"\xe9\"}":               "not UTF-8",
		strings.Repeat("x", maxLineBytes):   "larger than a message may be",
	} {
		bodies, badLine, err := readAll(strings.NewReader("{\"body\":\"a\"}\n\n"+text+"\n"), true)
		assert.ErrorContains(t, err, cause)
		assert.EqualValues(t, 3, badLine, cause)
		assert.Len(t, bodies, 1, cause)
	}
	for text, cause := range map[string]string{"\xff\xfea\x00\n\x00": "UTF-16", "a\x00\n\x00b\x00": "UTF-16", "a\rb\r": "carriage return"} {
		_, badLine, err := readAll(strings.NewReader(text), false)
		assert.ErrorContains(t, err, cause)
		assert.EqualValues(t, 1, badLine, cause)
	}
}

func TestALineThatAFailedReadCutShortIsNotSent(t *testing.T) {
	broken := errors.New("broken disk")
	bodies, badLine, err := readAll(io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(broken)), false)
	assert.ErrorIs(t, err, broken)
	assert.EqualValues(t, 2, badLine)
	assert.Equal(t, []string{"whole"}, bodies)
}
