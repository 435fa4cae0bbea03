package sqltx

import "time"

// limits are the times that a Log keeps to. Only tests change them.
type limits struct {
	// openTransaction is how long a check waits for a transaction that is still open. A producer runs few checks at
	// once. With a long wait, the transactions of one hung sender would hold up the checks of all other messages.
	openTransaction time.Duration
	// doubt is how long Send tries to learn an outcome itself, before it leaves that to a check.
	doubt time.Duration
	// stall is how long Send may take until it has inserted its record. Prune keeps a rollback record for much longer.
	// So if a check has rolled the message back, Send either meets that record, or gives up.
	stall time.Duration
}

var defaultLimits = limits{openTransaction: 2 * time.Second, doubt: 2 * time.Second, stall: time.Hour}

// minRollbackAge is the age below which Prune keeps a rollback record. It is limits.stall, with room for wrong clocks.
const minRollbackAge = 24 * time.Hour
