package otelrocketmq_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/internal/test/manual"
)

func TestTheManualsTelemetryCompiles(t *testing.T) {
	t.Parallel()
	assert.NoError(t, manual.CompileFor(t.Context(), "..", "otelrocketmq"))
}
