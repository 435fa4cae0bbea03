package sqltx_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/internal/test/manual"
)

func TestTheManualsTransactionsCompile(t *testing.T) {
	t.Parallel()
	assert.NoError(t, manual.CompileFor(t.Context(), "..", "sqltx"))
}
