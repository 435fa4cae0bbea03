package send

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/message"
)

const (
	// maxBodyBytes is the default limit of a producer and of a broker.
	maxBodyBytes = 4 << 20
	// maxLineBytes allows for a body in which JSON escapes every byte, as in \u0001.
	maxLineBytes = 7 * maxBodyBytes
)

var byteOrderMark = []byte("\ufeff")

// A line is the message on one line of the input.
type line struct {
	number int64 // from 1, and blank lines count
	size   int
	msg    *rocketmq.Message
}

// A lineReader turns input into messages.
type lineReader struct {
	scanner *bufio.Scanner
	isJSON  bool
	number  int64 // of the line that was read last
}

func newLineReader(input io.Reader, isJSON bool) *lineReader {
	scanner := bufio.NewScanner(input)
	scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	return &lineReader{scanner: scanner, isJSON: isJSON}
}

// next returns the next line that is not blank, or io.EOF. With any other error, the line has only its number.
func (r *lineReader) next() (line, error) {
	for r.scanner.Scan() {
		r.number++
		if r.scanner.Err() != nil { // the read failed in the middle of this line
			return line{number: r.number}, r.scanner.Err()
		}
		text := bytes.TrimPrefix(r.scanner.Bytes(), byteOrderMark) // joined files have one in the middle
		if len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		msg, err := r.decode(text)
		return line{r.number, len(text), msg}, err
	}
	err := r.scanner.Err()
	if err == nil {
		return line{}, io.EOF
	}
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("it is larger than a message may be, which is %d MiB", maxBodyBytes>>20)
	}
	return line{number: r.number + 1}, err
}

func (r *lineReader) decode(text []byte) (*rocketmq.Message, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it has a zero byte, as UTF-16 and binary files do; save text as UTF-8, or send a binary body with --file")
	}
	if r.isJSON {
		return decodeRecord(text)
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		return nil, errors.New("it has a carriage return in it; end lines with LF or CRLF, or send such a body with --file or --json")
	}
	return &rocketmq.Message{Body: bytes.Clone(text)}, nil
}

func decodeRecord(text []byte) (*rocketmq.Message, error) {
	if !utf8.Valid(text) { // package json would replace those bytes in silence
		return nil, errors.New(`it is not UTF-8; a binary body goes in "body_base64"`)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil, errors.New(`it is not a JSON object, such as {"body":"hello"}`)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var record struct {
		message.Record
		// "dlq list --json" adds these, and they are ignored.
		Reason   string `json:"reason"`
		Redriven string `json:"redriven"`
	}
	if err := decoder.Decode(&record); err != nil {
		return nil, explainJSON(err)
	}
	if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return nil, errors.New("more follows the JSON object; put each object on a line of its own, with no comma")
	}
	return record.Message()
}

func explainJSON(err error) error {
	var wrongType *json.UnmarshalTypeError
	field, isUnknown := strings.CutPrefix(err.Error(), "json: unknown field ")
	switch {
	case isUnknown:
		return fmt.Errorf("a message has no field %s; to send each line as a body, leave out --json", field)
	case errors.As(err, &wrongType):
		return fmt.Errorf("%q cannot hold a JSON %s", strings.TrimPrefix(wrongType.Field, "Record."), wrongType.Value)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON object does not end on this line; jq -c puts each on one line")
	}
	return fmt.Errorf("bad JSON: %w", err)
}
