package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	jsoniter "github.com/json-iterator/go"

	"github.com/rocketmq/rocketmq"
)

// MaxJSONDepth is the deepest nesting that Unmarshal reads.
const MaxJSONDepth = 100

var (
	jsonAPI    = newJSONAPI(&fieldRules{})
	lenientAPI = newJSONAPI(&fieldRules{}, &typeRules{})

	errTooDeep      = fmt.Errorf("%w: JSON is nested deeper than %d", rocketmq.ErrTooLarge, MaxJSONDepth)
	errUnbalanced   = errors.New("JSON has unbalanced brackets")
	errUnterminated = errors.New("JSON has an unterminated string")
)

// newJSONAPI returns a configuration whose extensions no other user of jsoniter sees.
func newJSONAPI(extensions ...jsoniter.Extension) jsoniter.API {
	api := jsoniter.Config{SortMapKeys: true}.Froze()
	for _, extension := range extensions {
		api.RegisterExtension(extension)
	}
	return api
}

// Marshal encodes a body of this package as fastjson does.
func Marshal[T any](body T) []byte {
	data, err := jsonAPI.Marshal(body)
	if err != nil {
		panic(fmt.Sprintf("protocol: %T cannot be encoded: %v", body, err)) // only a type can be at fault
	}
	return data
}

// Unmarshal decodes a body as leniently as RocketMQ does. For example, a number may be in quotes, and an enum may be
// its ordinal.
func Unmarshal[T any](data []byte) (T, error) {
	var zero T
	return UnmarshalOver(zero, data)
}

// UnmarshalOver is Unmarshal for a body whose absent fields have defaults. Those must not be maps, slices or pointers.
func UnmarshalOver[T any](defaults T, data []byte) (T, error) {
	// Nearly every body is well formed, and pays nothing for the second reading.
	body, err := decode(jsonAPI, defaults, data)
	if err == nil || errors.Is(err, errTooDeep) {
		return body, err
	}
	data = standardSyntax(data)
	if isObject := bytes.HasPrefix(data, []byte("{")); !isObject {
		return body, err
	}
	return decode(lenientAPI, defaults, data)
}

// UnmarshalStrict refuses a value of the wrong type, and loose syntax. It is for files, where those mean damage.
// As fastjson writes it, a key may still be a bare integer or an object.
func UnmarshalStrict[T any](data []byte) (T, error) {
	var zero T
	return decode(jsonAPI, zero, data)
}

func decode[T any](api jsoniter.API, body T, data []byte) (T, error) {
	standard, err := quoteKeys(data)
	if err == nil {
		err = api.Unmarshal(standard, &body)
	}
	return body, err
}

// quoteKeys turns the dialect into standard JSON by making a string of every key that is not one.
func quoteKeys(in []byte) ([]byte, error) {
	var (
		out      = make([]byte, 0, len(in)+len(in)/8)
		open     = make([]byte, 0, MaxJSONDepth)
		atKey    bool
		keyStart = -1 // where the object key being skipped began
		keyDepth int
		copied   int
	)
	quote := func(from, to int) {
		out = append(append(out, in[copied:from]...), Marshal(string(in[from:to]))...)
		copied = to
	}
	for i := 0; i < len(in); i++ {
		c := in[i]
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '"':
			for i++; i < len(in) && in[i] != '"'; i++ {
				if in[i] == '\\' {
					i++
				}
			}
			if i >= len(in) {
				return nil, errUnterminated
			}
		case '{', '[':
			if len(open) == MaxJSONDepth {
				return nil, errTooDeep
			}
			if atKey && c == '{' && keyStart < 0 {
				keyStart, keyDepth = i, len(open)
			}
			open = append(open, c)
		case '}', ']':
			if len(open) == 0 {
				return nil, errUnbalanced
			}
			open = open[:len(open)-1]
			if keyStart >= 0 && len(open) == keyDepth {
				quote(keyStart, i+1)
				keyStart = -1
			}
		default:
			if atKey && keyStart < 0 && (c == '-' || isDigit(c)) {
				start := i
				for i+1 < len(in) && isDigit(in[i+1]) {
					i++
				}
				quote(start, i+1)
			}
		}
		atKey = (c == '{' || c == ',') && len(open) > 0 && open[len(open)-1] == '{'
	}
	if len(open) > 0 {
		return nil, errUnbalanced
	}
	return append(out, in[copied:]...), nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// A QueueMap is keyed by queues, which the dialect writes as objects.
type QueueMap[V any] map[MessageQueue]V

// MarshalJSON writes the dialect, in Java's order of queues.
func (m QueueMap[V]) MarshalJSON() ([]byte, error) {
	byQueue := func(a, b MessageQueue) int { return CompareQueues(rocketmq.Queue(a), rocketmq.Queue(b)) }
	return marshalPairs(m, slices.SortedFunc(maps.Keys(m), byQueue)), nil
}

// UnmarshalJSON reads what quoteKeys made of the dialect.
func (m *QueueMap[V]) UnmarshalJSON(data []byte) error {
	byText, err := Unmarshal[map[string]V](data)
	if err != nil {
		return err
	}
	*m = make(QueueMap[V], len(byText))
	for text, value := range byText {
		q, err := Unmarshal[MessageQueue]([]byte(text))
		if err != nil {
			return fmt.Errorf("key %.80q is not a queue: %w", text, err)
		}
		(*m)[q] = value
	}
	return nil
}

// BrokerAddrs maps broker ids to addresses; 0 is the master. The dialect writes the ids bare.
type BrokerAddrs map[int64]string

// MarshalJSON writes the dialect.
func (m BrokerAddrs) MarshalJSON() ([]byte, error) {
	return marshalPairs(m, slices.Sorted(maps.Keys(m))), nil
}

// MarshalStandard encodes a body as a server does for a client that accepts standard JSON only.
func MarshalStandard[T any](body T) []byte {
	standard, _ := quoteKeys(Marshal(body)) // what Marshal writes is balanced and shallow
	return standard
}

func marshalPairs[K comparable, V any](m map[K]V, keys []K) []byte {
	out := []byte{'{'}
	for i, key := range keys {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, Marshal(key)...), ':'), Marshal(m[key])...)
	}
	return append(out, '}')
}

// A TagCode is the Java hash of a tag. The official Go client writes it in quotes.
type TagCode int32

// UnmarshalJSON reads any integer of 64 bits, and keeps its low 32. So a client may write the hash without a sign.
func (c *TagCode) UnmarshalJSON(data []byte) error {
	value, err := toInteger(jsonValue(bytes.TrimSpace(data)))
	if err != nil || value == jsonNull {
		return err
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	*c = TagCode(n)
	return err
}
