package remoting

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/rocketmq/rocketmq/internal/language"
)

const (
	otherLanguage = 7
	fixedLen      = 13 // code, language, version, opaque and flag
)

var errShortHeader = errors.New("a length in the binary header runs past its end")

func languageName(code int) string {
	if code < 0 || code >= len(language.Names) {
		code = otherLanguage
	}
	return language.Names[code]
}

// fitsBinary reports whether the binary header's 16-bit numbers can hold c.
func (c *Command) fitsBinary() bool {
	return c.Code == int32(int16(c.Code)) && c.Version == int(int16(c.Version)) &&
		!slices.ContainsFunc(c.Fields, func(f Field) bool { return len(f.Key) > math.MaxInt16 })
}

func (c *Command) appendBinaryHeader(b []byte) []byte {
	languageCode := slices.Index(language.Names, c.Language)
	if languageCode < 0 {
		languageCode = otherLanguage
	}
	b = binary.BigEndian.AppendUint16(b, uint16(c.Code))
	b = append(b, byte(languageCode))
	b = binary.BigEndian.AppendUint16(b, uint16(c.Version))
	b = binary.BigEndian.AppendUint32(b, uint32(c.Opaque))
	b = binary.BigEndian.AppendUint32(b, uint32(c.flag()))
	b = binary.BigEndian.AppendUint32(b, uint32(len(c.Remark)))
	b = append(b, c.Remark...)

	b = append(b, 0, 0, 0, 0)
	start := len(b)
	for _, f := range c.Fields {
		if f.Value == "" {
			continue // Java would read it as null, and sign the request differently
		}
		b = binary.BigEndian.AppendUint16(b, uint16(len(f.Key)))
		b = append(b, f.Key...)
		b = binary.BigEndian.AppendUint32(b, uint32(len(f.Value)))
		b = append(b, f.Value...)
	}
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

func (c *Command) decodeBinaryHeader(b []byte) error {
	if len(b) < fixedLen {
		return errors.New("the binary header is cut short")
	}
	c.Code = int32(int16(binary.BigEndian.Uint16(b)))
	c.Language = languageName(int(b[2]))
	c.Version = int(int16(binary.BigEndian.Uint16(b[3:])))
	c.Opaque = int32(binary.BigEndian.Uint32(b[5:]))
	c.setFlag(int32(binary.BigEndian.Uint32(b[9:])))

	// The remark, the keys and the values are all parts of this one string.
	remark, rest, ok := cutSized(string(b[fixedLen:]), 4)
	if !ok {
		return errShortHeader
	}
	entries, _, ok := cutSized(rest, 4)
	if !ok {
		return errShortHeader
	}
	c.Remark = remark

	fields := make(Fields, 0, 24) // on the stack
	for entries != "" {
		var f Field
		if f.Key, entries, ok = cutSized(entries, 2); !ok {
			return errShortHeader
		}
		if f.Value, entries, ok = cutSized(entries, 4); !ok {
			return errShortHeader
		}
		fields = append(fields, f)
	}
	c.Fields = append(Fields(nil), fields...)
	return nil
}

// cutSized splits off the text that follows a big-endian length of width bytes.
func cutSized(s string, width int) (text, rest string, ok bool) {
	if len(s) < width {
		return "", "", false
	}
	var n uint64
	for i := range width {
		n = n<<8 | uint64(s[i])
	}
	if s = s[width:]; n > uint64(len(s)) {
		return "", "", false
	}
	return s[:n], s[n:], true
}
