// Package retry decides what becomes of a message that failed, and gets it to the group's retry topic or dead-letter
// queue. Its requests run on goroutines of its own, so no worker waits for a broker.
//
// It does not know how a message was fetched, nor what may be committed.
package retry

import "time"

// Unlimited, as MaxAttempts, never gives up on a message.
const Unlimited = -1

// An Action is what is to become of a message that failed.
type Action uint8

const (
	// RetryInPlace keeps the message in this process, and delivers it again after a pause.
	RetryInPlace Action = iota
	// SendBack has the broker copy the message to the retry topic.
	SendBack
	// DeadLetter has the broker copy the message to the dead-letter queue.
	DeadLetter
	// Skip gives the message up, where there is no dead-letter queue.
	Skip
)

// A Policy is a consumer's way with failures. It is chosen when the consumer is built.
type Policy struct {
	// MaxAttempts is how often a message is delivered, or Unlimited.
	MaxAttempts int
	// Retry is the action while attempts are left: RetryInPlace or SendBack.
	Retry Action
	// GiveUp is the action after the last attempt: DeadLetter or Skip.
	GiveUp Action
	// Pause lies between attempts in place.
	Pause time.Duration
}

// AfterFailure returns the action for a message whose attempt has failed. giveUp asks for no more attempts.
func (p Policy) AfterFailure(attempt int, giveUp bool) Action {
	lastAttempt := p.MaxAttempts != Unlimited && attempt >= p.MaxAttempts
	if giveUp || lastAttempt {
		return p.GiveUp
	}
	return p.Retry
}

// WithoutHandler returns the action for a message that no handler here is to get. Keeping it here would not help.
func (p Policy) WithoutHandler(attempt int, giveUp bool) Action {
	p.Retry = SendBack
	return p.AfterFailure(attempt, giveUp)
}

// PauseFor returns how long a failed message that stays in this process waits. asked is the delay that the handler
// asked for, or zero. Where retries go through the broker, the broker applies that delay.
func (p Policy) PauseFor(asked time.Duration) time.Duration {
	if p.Retry == RetryInPlace && asked > 0 {
		return asked
	}
	return p.Pause
}
