package protocol

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq/remoting"
)

// A Header is the typed form of a command's fields. Its one method lists them, for encoding and decoding alike.
type Header interface{ visit(v *visitor) }

// ErrMissingField is a required field that a header lacks. The others are decoded all the same.
var ErrMissingField = errors.New("missing")

// NewCommand returns a request or response. The header may be nil.
func NewCommand(code int32, h Header, body []byte) *remoting.Command {
	cmd := &remoting.Command{Code: code, Body: body}
	if h != nil {
		cmd.Fields = AppendFields(make(remoting.Fields, 0, 16), h)
	}
	return cmd
}

// AppendFields appends the fields of h. Empty text is left out, since a broker would read and sign it as null.
func AppendFields(dst remoting.Fields, h Header) remoting.Fields {
	v := visitor{fields: dst}
	h.visit(&v)
	return v.fields
}

// DecodeFields fills h. Fields that are absent keep their values. A malformed field outranks a missing one.
func DecodeFields(fields remoting.Fields, h Header) error {
	v := visitor{fields: fields, decoding: true}
	h.visit(&v)
	return v.err
}

type presence bool

const (
	required presence = true
	optional presence = false // and left out when zero
)

type visitor struct {
	fields   remoting.Fields
	decoding bool
	err      error
}

func (v *visitor) put(key, value string) {
	v.fields = append(v.fields, remoting.Field{Key: key, Value: value})
}

func (v *visitor) get(key string, need presence) (string, bool) {
	text := v.fields.Get(key)
	if text == "" && need == required && v.err == nil {
		v.err = fmt.Errorf("header field %s: %w", key, ErrMissingField)
	}
	return text, text != ""
}

func (v *visitor) text(key string, p *string, need presence) {
	if !v.decoding {
		if *p != "" {
			v.put(key, *p)
		}
	} else if text, ok := v.get(key, need); ok {
		*p = text
	}
}

func (v *visitor) flag(key string, p *bool, need presence) {
	if !v.decoding {
		if *p || need == required {
			v.put(key, strconv.FormatBool(*p))
		}
	} else if text, ok := v.get(key, need); ok {
		*p = IsTrue(text)
	}
}

// IsTrue reads a boolean as Java does: "true" in any letter case is true, and all else is false, "1" included.
func IsTrue(text string) bool { return strings.EqualFold(text, "true") }

func number[T int32 | int64](v *visitor, key string, p *T, need presence) {
	if !v.decoding {
		if *p != 0 || need == required {
			v.put(key, strconv.FormatInt(int64(*p), 10))
		}
	} else if text, ok := v.get(key, need); ok {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || int64(T(n)) != n {
			v.err = fmt.Errorf("header field %s: %.40q is not a number in range", key, text)
			return
		}
		*p = T(n)
	}
}

// nullable is a number whose absence means something other than zero.
func nullable[T int32 | int64](v *visitor, key string, p **T) {
	if v.decoding && v.fields.Get(key) != "" {
		*p = new(T)
	}
	if *p != nil {
		number(v, key, *p, required)
	}
}

// unless is a boolean that the wire takes for true when absent; p holds its negation.
func (v *visitor) unless(key string, p *bool) {
	if v.decoding {
		text := v.fields.Get(key)
		*p = text != "" && !IsTrue(text)
	} else if *p {
		v.put(key, "false")
	}
}
