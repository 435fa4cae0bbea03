package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBobGetsExactlyWhatAlicePaid(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	assert.Regexp(t, `^Alice pays 30
Alice cannot pay 500, so no message is delivered
OnError: .* is left to a check: .*
Alice pays 20
the broker has checked, and the database said commit
Bob gets 30
the same message comes again
Bob gets 20
the same message comes again
Alice has 50, and Bob has 50
$`, out.String())
}
