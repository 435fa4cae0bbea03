package sqltx

import "time"

// SetWaits replaces the short times for which Check and Send wait for an outcome, so that a slow machine changes no result.
func (l *Log) SetWaits(d time.Duration) {
	l.limits.openTransaction = d
	l.limits.doubt = d
}

// SetStallLimit replaces the time after which Send does not begin its work.
func (l *Log) SetStallLimit(d time.Duration) { l.limits.stall = d }
