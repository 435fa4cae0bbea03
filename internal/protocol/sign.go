package protocol

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/remoting"
)

// The fields that access control adds to a request.
const (
	FieldAccessKey     = "AccessKey"
	FieldSecurityToken = "SecurityToken"
	FieldSignature     = "Signature"
)

// Signed returns a copy of req that carries the credentials' key, token and signature.
func Signed(req *remoting.Command, c rocketmq.Credentials) *remoting.Command {
	signed := *req
	signed.Fields = append(slices.Grow(slices.Clip(req.Fields), 3), remoting.Field{Key: FieldAccessKey, Value: c.AccessKey})
	if c.SecurityToken != "" {
		signed.Fields = append(signed.Fields, remoting.Field{Key: FieldSecurityToken, Value: c.SecurityToken})
	}
	signed.Fields = append(signed.Fields, remoting.Field{Key: FieldSignature, Value: Signature(signed.Fields, req.Body, c.SecretKey)})
	return &signed
}

// Signature is the HMAC of the fields' values, in the order of their keys, and of the body.
func Signature(fields remoting.Fields, body []byte, secret string) string {
	sorted := slices.Clone(fields)
	slices.SortStableFunc(sorted, func(a, b remoting.Field) int { return strings.Compare(a.Key, b.Key) })
	text := make([]byte, 0, 512)
	for i, f := range sorted {
		// Java writes each field of a signed binary header twice, and a broker keeps the later.
		if f.Key != FieldSignature && (i+1 == len(sorted) || sorted[i+1].Key != f.Key) {
			text = append(text, f.Value...)
		}
	}
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write(text)
	mac.Write(body)
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
