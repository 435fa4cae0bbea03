package interop

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/internal/test/manual"
)

// The official client's package primitive marks the blocks that are written for that client.
func TestTheManualsOfficialProgramCompiles(t *testing.T) {
	t.Parallel()
	assert.NoError(t, manual.CompileFor(t.Context(), "../../..", "primitive"))
}
