package harness

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
)

func TestOnlyAllowedFaultsAreExcused(t *testing.T) {
	pull, commit := &rocketmq.OpError{Op: "pull", Err: ErrRefused}, &rocketmq.OpError{Op: "commit", Err: ErrRefused}
	f := &Faults{t: t}
	report := f.orRecord(nil)
	report(pull)
	report(commit)

	assert.Len(t, f.All(), 2)
	assert.Len(t, f.Of("pull"), 1)
	assert.Same(t, commit, f.Await("commit"))
	assert.Equal(t, []error{pull, commit}, f.unexpected(), "reading allows nothing")

	f.Allow("pull")
	assert.Equal(t, []error{commit}, f.unexpected())
	f.AllowAny()
	assert.Empty(t, f.unexpected())
}
