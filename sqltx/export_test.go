package sqltx

import "time"

// SetWaits replaces the short times for which Check and Send wait for an outcome.
func (l *Log) SetWaits(d time.Duration) {
	l.openTransactionWait = d
	l.doubtTimeout = d
}
