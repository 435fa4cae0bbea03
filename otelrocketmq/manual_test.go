package otelrocketmq_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/manual"
)

func TestTheManualsTelemetryCompiles(t *testing.T) {
	t.Parallel()
	pages, err := manual.Read("..")
	require.NoError(t, err)
	var blocks []manual.Block
	for _, page := range pages {
		for _, b := range page.Blocks() {
			if strings.Contains(b.Code, "otelrocketmq.") {
				blocks = append(blocks, b)
			}
		}
	}
	require.NotEmpty(t, blocks)
	assert.NoError(t, manual.Compile(t.Context(), blocks))
}
