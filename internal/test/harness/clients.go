package harness

import (
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/producer"
)

// A Closer is any of the library's clients.
type Closer interface {
	Close(context.Context) error
}

// Close closes a client. That must go well, even in a test that allows faults.
func (h *Harness) Close(client Closer) {
	h.T.Helper()
	ctx, cancel := patient()
	defer cancel()
	assert.NoError(h.T, client.Close(ctx))
}

// CloseWithTest calls [Harness.Close] when the test ends. The harness does this for the clients that it makes.
func (h *Harness) CloseWithTest(client Closer) {
	h.T.Cleanup(func() { h.Close(client) })
}

// Producer returns a new producer. Its faults are recorded, unless opts has an OnError.
func (h *Harness) Producer(opts producer.Options) *producer.Producer {
	h.T.Helper()
	opts.OnError = h.Faults.orRecord(opts.OnError)
	p, err := producer.New(h.Config, opts)
	require.NoError(h.T, err)
	h.CloseWithTest(p)
	return p
}

// Admin returns a new admin client, configured by Operator.
func (h *Harness) Admin() *admin.Client {
	h.T.Helper()
	a, err := admin.New(h.Operator)
	require.NoError(h.T, err)
	h.CloseWithTest(a)
	return a
}
