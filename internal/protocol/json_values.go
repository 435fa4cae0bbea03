package protocol

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unsafe"

	jsoniter "github.com/json-iterator/go"
	"github.com/modern-go/reflect2"

	"github.com/rocketmq/rocketmq/internal/language"
)

// This file holds what RocketMQ's JSON readers forgive in a body's values and keys: fastjson on 4.9, and fastjson2 on
// 5.x. A form that either one takes is taken here.

// enums lists the names of RocketMQ's enums by ordinal, under the key that holds each one in any body.
var enums = map[string][]string{
	"consumeFromWhere": {
		FromLastOffset, "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST", "CONSUME_FROM_MIN_OFFSET",
		"CONSUME_FROM_MAX_OFFSET", FromFirstOffset, FromTimestamp,
	},
	"consumeType":     {ConsumePull, ConsumePush, ConsumePop},
	"messageModel":    {Broadcasting, Clustering, "LITE_SELECTIVE"},
	"topicFilterType": {"SINGLE_TAG", "MULTI_TAG"},
	"consumeResult":   {"CR_SUCCESS", "CR_LATER", "CR_ROLLBACK", "CR_COMMIT", "CR_THROW_EXCEPTION", "CR_RETURN_NULL"},
	"language":        language.Names,
}

// fieldRules is the jsoniter extension for what a plain decoder would misread without an error: other spellings of a
// key, and of an enum's name.
type fieldRules struct{ jsoniter.DummyExtension }

func (*fieldRules) UpdateStructDescriptor(desc *jsoniter.StructDescriptor) {
	for _, field := range desc.Fields {
		if len(field.FromNames) == 0 { // not exported
			continue
		}
		key := field.FromNames[0]
		field.FromNames = []string{key, separateWords(key, '_'), separateWords(key, '-')}
		if field.Field.Type().Kind() == reflect.Bool {
			field.FromNames = append(field.FromNames, "is"+strings.ToUpper(key[:1])+key[1:])
		}
		if names, isEnum := enums[key]; isEnum {
			field.Decoder = &converter{convert: enum(names).toName, next: field.Decoder}
		}
	}
}

// separateWords turns "clientID" into "client_id".
func separateWords(key string, separator rune) string {
	var words strings.Builder
	afterLower := false
	for _, r := range key {
		if afterLower && unicode.IsUpper(r) {
			words.WriteRune(separator)
		}
		words.WriteRune(unicode.ToLower(r))
		afterLower = unicode.IsLower(r)
	}
	return words.String()
}

// typeRules is the jsoniter extension for values whose JSON type is not their field's.
type typeRules struct{ jsoniter.DummyExtension }

func (*typeRules) DecorateDecoder(typ reflect2.Type, next jsoniter.ValDecoder) jsoniter.ValDecoder {
	switch typ.Kind() {
	case reflect.Int, reflect.Int32, reflect.Int64:
		return &converter{convert: toInteger, next: next}
	case reflect.Float64:
		return &converter{convert: toFloat, next: next}
	case reflect.Bool:
		return &converter{convert: toBoolean, next: next}
	case reflect.String:
		return &converter{native: jsoniter.StringValue, convert: toString, next: next}
	case reflect.Slice:
		return &converter{native: jsoniter.ArrayValue, convert: toArray, next: next}
	case reflect.Struct, reflect.Map:
		return &converter{native: jsoniter.ObjectValue, convert: toObject, next: next}
	}
	return next
}

// A converter rewrites a value as the JSON that the next decoder expects. Null is never rewritten.
type converter struct {
	native  jsoniter.ValueType // the type that needs no rewriting; zero if there is none
	convert func(jsonValue) (jsonValue, error)
	next    jsoniter.ValDecoder
}

func (c *converter) Decode(field unsafe.Pointer, it *jsoniter.Iterator) {
	if found := it.WhatIsNext(); found == c.native || found == jsoniter.NilValue {
		c.next.Decode(field, it)
		return
	}
	value := jsonValue(it.SkipAndReturnBytes())
	if it.Error != nil {
		return
	}
	value, err := c.convert(value)
	if err != nil {
		it.Error = err
		return
	}
	rewritten := it.Pool().BorrowIterator([]byte(value + " ")) // without the space, a number would end in io.EOF
	defer it.Pool().ReturnIterator(rewritten)
	c.next.Decode(field, rewritten)
	it.Error = rewritten.Error
}

// A jsonValue is one value in standard JSON, with no space around it.
type jsonValue string

const jsonNull jsonValue = "null"

func quoted(text string) jsonValue { return jsonValue(Marshal(text)) }

// text returns the content of a string, and any other value as it is written.
func (v jsonValue) text() string {
	var content string
	if !v.isString() || jsonAPI.UnmarshalFromString(string(v), &content) != nil {
		return string(v)
	}
	return content
}

func (v jsonValue) isString() bool { return strings.HasPrefix(string(v), `"`) }

// isBlank reports whether v stands for null in a field that is not text.
func (v jsonValue) isBlank() bool { return v == jsonNull || v == `""` || v == `"null"` }

// unwrapped returns the element of an array that has exactly one, null for an empty array, and otherwise v.
func (v jsonValue) unwrapped() jsonValue {
	it := jsonAPI.BorrowIterator([]byte(v))
	defer jsonAPI.ReturnIterator(it)
	if it.WhatIsNext() != jsoniter.ArrayValue {
		return v
	}
	if !it.ReadArray() {
		return jsonNull
	}
	first := bytes.TrimSpace(it.SkipAndReturnBytes())
	if hasMore := it.ReadArray(); hasMore {
		return v
	}
	return jsonValue(first)
}

func (v jsonValue) isNot(what string) error { return fmt.Errorf("%.40q is not %s", string(v), what) }

// digits returns the text of a number, in which a boolean counts as 1 or 0, and commas may group the digits.
func (v jsonValue) digits() string {
	switch text := v.text(); {
	case text == "true":
		return "1"
	case text == "false":
		return "0"
	case v.isString():
		return strings.ReplaceAll(text, ",", "")
	default:
		return text
	}
}

// toInteger drops a fraction, as Java does.
func toInteger(v jsonValue) (jsonValue, error) {
	v = v.unwrapped()
	if v.isBlank() {
		return jsonNull, nil
	}
	digits := v.digits()
	whole, fraction, _ := strings.Cut(digits, ".")
	n, err := strconv.ParseInt(whole, 10, 64)
	if err == nil && strings.Trim(fraction, "0123456789") == "" { // exact, where a float64 is not
		return jsonValue(strconv.FormatInt(n, 10)), nil
	}
	f, err := strconv.ParseFloat(digits, 64)
	if inRange := math.Abs(f) < math.MaxInt64; err != nil || !inRange {
		return "", v.isNot("an integer of 64 bits")
	}
	return jsonValue(strconv.FormatInt(int64(f), 10)), nil
}

func toFloat(v jsonValue) (jsonValue, error) {
	v = v.unwrapped()
	if v.isBlank() {
		return jsonNull, nil
	}
	f, err := strconv.ParseFloat(strings.TrimSpace(v.digits()), 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return "", v.isNot("a number")
	}
	return jsonValue(strconv.FormatFloat(f, 'g', -1, 64)), nil
}

// toBoolean takes the number 1 for true, and every other number for false.
func toBoolean(v jsonValue) (jsonValue, error) {
	v = v.unwrapped()
	if v.isBlank() {
		return jsonNull, nil
	}
	switch strings.ToLower(v.text()) {
	case "true", "1", "y", "t":
		return "true", nil
	case "false", "0", "n", "f":
		return "false", nil
	}
	if _, err := strconv.ParseFloat(string(v), 64); err != nil {
		return "", v.isNot("a boolean")
	}
	return "false", nil
}

func toString(v jsonValue) (jsonValue, error) { return quoted(string(v)), nil }

func toArray(v jsonValue) (jsonValue, error) {
	if v == `""` {
		return jsonNull, nil
	}
	return "[" + v + "]", nil
}

func toObject(v jsonValue) (jsonValue, error) {
	if v.isBlank() {
		return jsonNull, nil
	}
	return v.unwrapped(), nil
}

// An enum is a list of names, by ordinal.
type enum []string

// toName takes an ordinal, or a name in any letter case. An unknown name is kept, since a later RocketMQ may add it.
func (e enum) toName(v jsonValue) (jsonValue, error) {
	text := v.text()
	if ordinal, err := strconv.Atoi(text); err == nil && 0 <= ordinal && ordinal < len(e) {
		return quoted(e[ordinal]), nil
	}
	if !v.isString() {
		return "", v.isNot("one of " + strings.Join(e, ", "))
	}
	for _, name := range e {
		if strings.EqualFold(text, name) {
			return quoted(name), nil
		}
	}
	return v, nil
}
