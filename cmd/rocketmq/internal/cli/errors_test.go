package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

func TestAnErrorOfABrokerStaysText(t *testing.T) {
	var printed bytes.Buffer
	app := &App{Err: output.NewPrinter(&printed)}
	app.Report(errors.Join(errors.New("rocketmq: first"), &rocketmq.BrokerError{Code: 1, Remark: "\x1b[2J\u009b\xff"}))
	assert.Regexp(t, `^rocketmq: first\nrocketmq: [ -~]+\n$`, printed.String())
}

func TestAnInterruptKeepsTheOtherErrors(t *testing.T) {
	err := without(Partial(errors.Join(fmt.Errorf("pull: %w", context.Canceled), errors.New("line 3 failed"))), context.Canceled)
	assert.EqualError(t, err, "line 3 failed")
	assert.Equal(t, statusPartial, statusOf(err))
	assert.NoError(t, without(Partial(errors.Join(context.Canceled)), context.Canceled))
}

func TestDistinctNamesEachCauseOnce(t *testing.T) {
	down := func() error { return fmt.Errorf("broker-b: %w: %w", rocketmq.ErrDenied, errors.New("why")) }
	err := Distinct(errors.Join(down(), errors.New("other")), nil, down())
	assert.EqualError(t, err, "broker-b: rocketmq: denied: why\nother")
	assert.ErrorIs(t, err, rocketmq.ErrDenied)
	assert.NoError(t, Distinct(nil, nil))
}
