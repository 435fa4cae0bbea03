package retry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAPolicyGivesUpAtTheLastAttemptOrWhenAsked(t *testing.T) {
	p := Policy{MaxAttempts: 3, Retry: RetryInPlace, GiveUp: DeadLetter}
	assert.Equal(t, RetryInPlace, p.AfterFailure(2, false))
	assert.Equal(t, DeadLetter, p.AfterFailure(3, false))
	assert.Equal(t, DeadLetter, p.AfterFailure(1, true))
	assert.Equal(t, SendBack, p.WithoutHandler(2, false))
	assert.Equal(t, DeadLetter, p.WithoutHandler(3, false))

	p.MaxAttempts = Unlimited
	assert.Equal(t, RetryInPlace, p.AfterFailure(1_000_000, false))
}

func TestAHandlersDelayIsWaitedHereOnlyForRetriesInPlace(t *testing.T) {
	p := Policy{Retry: RetryInPlace, Pause: time.Second}
	assert.Equal(t, time.Hour, p.PauseFor(time.Hour))
	assert.Equal(t, time.Second, p.PauseFor(0))
	p.Retry = SendBack
	assert.Equal(t, time.Second, p.PauseFor(time.Hour))
}
