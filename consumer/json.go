package consumer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

// contentTypeProperty is where rocketmq-spring's template names the kind of its payload.
const contentTypeProperty = "contentType"

// JSON makes a Handler that decodes each body into a new T, and then calls f. It follows the rules of encoding/json. A
// body that does not decode never reaches f, and becomes a dead letter at once. So does the body null, if T is a
// pointer. With Broadcast, such a message is skipped instead.
//
// It also reads what rocketmq-spring's template sends. That template sends a String or a byte[] without quotes. So if T
// is string or []byte, f gets the body as it is. A body that is a JSON string in quotes is decoded, unless the property
// "contentType" names another type than JSON.
func JSON[T any](f func(context.Context, T, *rocketmq.Received) error) func(context.Context, *rocketmq.Received) error {
	if f == nil {
		return nil // which Subscribe refuses
	}
	return func(ctx context.Context, m *rocketmq.Received) error {
		var value T
		if err := decodeBody(m, &value); err != nil {
			err = cluster.Explain(err, "rocketmq: the body is not the JSON of a %v: %s", reflect.TypeFor[T](), withoutBody(err))
			return &Failure{Err: err, DeadLetter: true}
		}
		return f(ctx, value, m)
	}
}

var errNull = errors.New("it is null")

// withoutBody words an error of decodeBody for the log. The texts of encoding/json quote parts of the body.
func withoutBody(err error) string {
	var (
		syntax   *json.SyntaxError
		mismatch *json.UnmarshalTypeError
	)
	switch {
	case errors.Is(err, errNull):
		return errNull.Error()
	case errors.As(err, &syntax):
		return fmt.Sprintf("it is not valid JSON, near byte %d", syntax.Offset)
	case !errors.As(err, &mismatch):
		return fmt.Sprintf("a type's own decoder has refused a value (%T)", err)
	case mismatch.Field == "":
		return fmt.Sprintf("it does not fit type %v, near byte %d", mismatch.Type, mismatch.Offset)
	default:
		return fmt.Sprintf("field %q does not fit type %v, near byte %d", mismatch.Field, mismatch.Type, mismatch.Offset)
	}
}

func decodeBody[T any](m *rocketmq.Received, into *T) error {
	switch raw := any(into).(type) {
	case *string:
		if !decodeQuoted(m, into) {
			*raw = string(m.Body)
		}
		return nil
	case *[]byte:
		if !decodeQuoted(m, into) {
			*raw = m.Body
		}
		return nil
	}
	if err := json.Unmarshal(m.Body, into); err != nil {
		return err
	}
	if reflect.TypeFor[T]().Kind() == reflect.Pointer && reflect.ValueOf(*into).IsNil() {
		return errNull
	}
	return nil
}

// decodeQuoted reports whether the body was a JSON string, and not a payload that was sent as it is.
func decodeQuoted[T any](m *rocketmq.Received, into *T) bool {
	contentType := m.Properties[contentTypeProperty]
	mayBeJSON := contentType == "" || strings.Contains(strings.ToLower(contentType), "json")
	return mayBeJSON && bytes.HasPrefix(m.Body, []byte(`"`)) && json.Unmarshal(m.Body, into) == nil
}
