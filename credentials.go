package rocketmq

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
)

// A CredentialsProvider gives the keys for each request, so that they can change while a client runs. A producer also
// asks it for each send, with that send's context. So it may choose the keys by the values in that context.
//
// It must be quick, and safe for concurrent use. If it fetches its keys from somewhere, it should cache them. It must
// not call the client.
type CredentialsProvider interface {
	Retrieve(context.Context) (Credentials, error)
}

// Credentials are the access key and the secret key of RocketMQ 4.9, or the user name and the password of 5.x. They are
// a [CredentialsProvider] too. When you print or log them, the secret and the token are left out.
type Credentials struct{ AccessKey, SecretKey, SecurityToken string }

// Retrieve returns c.
func (c Credentials) Retrieve(context.Context) (Credentials, error) { return c, nil }

// String shows the access key only.
func (c Credentials) String() string {
	return "{AccessKey:" + strconv.Quote(c.AccessKey) + " SecretKey:redacted}"
}

// Format prints String for every verb.
func (c Credentials) Format(f fmt.State, _ rune) { fmt.Fprint(f, c.String()) }

// LogValue logs String.
func (c Credentials) LogValue() slog.Value { return slog.StringValue(c.String()) }

// MarshalJSON encodes String, which keeps the secrets out of a Config that is logged as JSON.
func (c Credentials) MarshalJSON() ([]byte, error) { return json.Marshal(c.String()) }
