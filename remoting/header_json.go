package remoting

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	jsoniter "github.com/json-iterator/go"
)

const maxJSONDepth = 100

func (c *Command) appendJSONHeader(b []byte) []byte {
	s := jsoniter.ConfigDefault.BorrowStream(nil)
	own := s.Buffer()
	s.SetBuffer(b)

	s.WriteRaw(`{"code":`)
	s.WriteInt32(c.Code)
	if len(c.Fields) > 0 {
		s.WriteRaw(`,"extFields":{`)
		for i, f := range c.Fields {
			if i > 0 {
				s.WriteRaw(",")
			}
			s.WriteString(f.Key)
			s.WriteRaw(":")
			s.WriteString(f.Value)
		}
		s.WriteRaw("}")
	}
	s.WriteRaw(`,"flag":`)
	s.WriteInt32(c.flag())
	s.WriteRaw(`,"language":`)
	s.WriteString(c.Language)
	s.WriteRaw(`,"opaque":`)
	s.WriteInt32(c.Opaque)
	if c.Remark != "" {
		s.WriteRaw(`,"remark":`)
		s.WriteString(c.Remark)
	}
	s.WriteRaw(`,"version":`)
	s.WriteInt(c.Version)
	s.WriteRaw("}")

	b = s.Buffer()
	s.SetBuffer(own)
	jsoniter.ConfigDefault.ReturnStream(s)
	return b
}

func (c *Command) decodeJSONHeader(b []byte) error {
	if tooDeep(b) {
		return fmt.Errorf("the JSON header is nested deeper than %d", maxJSONDepth)
	}
	it := jsoniter.ConfigDefault.BorrowIterator(b)
	defer jsoniter.ConfigDefault.ReturnIterator(it)
	if it.WhatIsNext() != jsoniter.ObjectValue {
		return errors.New("the JSON header is not an object")
	}

	c.Encoding = JSON
	it.ReadMapCB(func(it *jsoniter.Iterator, key string) bool {
		if it.ReadNil() {
			return it.Error == nil
		}
		switch key {
		case "code":
			c.Code = readInt32(it)
		case "extFields":
			c.Fields = readFields(it)
		case "flag":
			c.setFlag(readInt32(it))
		case "language":
			if it.WhatIsNext() == jsoniter.NumberValue {
				c.Language = languageName(it.ReadInt())
			} else {
				c.Language = it.ReadString()
			}
		case "opaque":
			c.Opaque = readInt32(it)
		case "remark":
			c.Remark = readText(it)
		case "version":
			c.Version = int(readInt32(it))
		default:
			it.Skip()
		}
		return it.Error == nil
	})
	if it.Error != nil {
		// Not wrapped: an io.EOF here is not the end of the connection.
		return fmt.Errorf("the JSON header: %.200q", it.Error.Error())
	}
	if it.WhatIsNext(); !errors.Is(it.Error, io.EOF) {
		return errors.New("text follows the JSON header")
	}
	return nil
}

func readFields(it *jsoniter.Iterator) Fields {
	fields := make(Fields, 0, 24) // on the stack
	it.ReadMapCB(func(it *jsoniter.Iterator, key string) bool {
		if !it.ReadNil() {
			fields = append(fields, Field{key, readText(it)})
		}
		return it.Error == nil
	})
	return append(Fields(nil), fields...)
}

// readText reads a string or, as fastjson does, the text of any other value.
func readText(it *jsoniter.Iterator) string {
	if it.WhatIsNext() == jsoniter.StringValue {
		return it.ReadString()
	}
	return string(it.SkipAndReturnBytes())
}

// readInt32 reads a number, which fastjson also accepts in quotes.
func readInt32(it *jsoniter.Iterator) int32 {
	if it.WhatIsNext() != jsoniter.StringValue {
		n := it.ReadInt64()
		if n != int64(int32(n)) {
			it.ReportError("number", "does not fit 32 bits")
		}
		return int32(n)
	}
	n, err := strconv.ParseInt(it.ReadString(), 10, 32)
	if err != nil {
		it.ReportError("number", "is not a 32-bit integer")
	}
	return int32(n)
}

func tooDeep(b []byte) bool {
	if bytes.Count(b, []byte("{"))+bytes.Count(b, []byte("[")) <= maxJSONDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(b); i++ {
		switch ch := b[i]; {
		case ch == '"':
			quoted = !quoted
		case quoted:
			if ch == '\\' {
				i++
			}
		case ch == '{' || ch == '[':
			if depth++; depth > maxJSONDepth {
				return true
			}
		case ch == '}' || ch == ']':
			depth--
		}
	}
	return false
}
