package protocol

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARecallHandleHasJavasFormat(t *testing.T) {
	// The text has padding, and a letter in which URL-safe Base64 differs from the standard one.
	const text = "djEgbnMlVCBicm9rZXJ-YSAxNzk4MzY4MDA2MDAxIDdGMDAwMDAxMDAwMDJBOUY="
	handle := RecallHandle{Topic: "ns%T", Broker: "broker~a", Deadline: 1798368006001, ID: "7F00000100002A9F"}
	assert.Equal(t, text, handle.String())

	for _, form := range []string{text, strings.TrimRight(text, "=")} {
		parsed, err := ParseRecallHandle(form)
		require.NoError(t, err)
		assert.Equal(t, handle, parsed)
	}
}

func TestParsingARecallHandleSaysWhatIsWrong(t *testing.T) {
	encode := func(words string) string { return base64.URLEncoding.EncodeToString([]byte(words)) }
	good := encode("v1 T b 1 id more")
	parsed, err := ParseRecallHandle(good)
	require.NoError(t, err)
	assert.Equal(t, "id", parsed.ID)

	for text, want := range map[string]string{
		"":                         "empty",
		"not a handle":             "Base64",
		good + "=":                 "Base64",
		good[:8] + "\n" + good[8:]: "Base64",
		encode("v2 T b 1 id"):      "version",
		encode("v1 T b 1"):         "missing",
		encode("v1 T b 1 "):        "missing",
		encode("v1 T b soon id"):   "not a number",
	} {
		_, err := ParseRecallHandle(text)
		assert.ErrorContains(t, err, want, "%q", text)
	}
}
