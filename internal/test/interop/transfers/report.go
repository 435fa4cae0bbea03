package transfers

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Report says what a run did, and what was wrong afterwards.
type Report struct {
	Debits, Credits int
	Kills, Cuts     int
	Took            time.Duration

	events map[eventKind]int
	// faults has the transfers of each kind of wrong result.
	faults map[fault][]string
	// balance is that of all accounts together, and must be 0.
	balance int64
}

type fault string

const (
	noCredit      fault = "debits have no credit"
	noDebit       fault = "credits have no debit"
	bookedTwice   fault = "transfers are booked more than once"
	falseCommit   fault = "transfers were called committed, and have no debit"
	falseRollback fault = "transfers were called rolled back, and have a debit"
)

const examplesPerFault = 3

// audit compares the two banks with each other, and with all that Send and Check have said.
func (r *Report) audit(b books, events []event) {
	r.Debits = len(b.debits)
	r.Credits = len(b.credits)
	r.balance = b.balance
	r.faults = map[fault][]string{noCredit: b.uncredited()}
	note := func(f fault, id string) { r.faults[f] = append(r.faults[f], id) }
	for id, credits := range b.credits {
		if b.debits[id] == 0 {
			note(noDebit, id)
		}
		if credits > 1 || b.debits[id] > 1 {
			note(bookedTwice, id)
		}
	}

	r.events = map[eventKind]int{}
	for _, e := range events {
		r.events[e.Kind]++
		hasDebit := b.debits[e.Transfer] > 0
		if !hasDebit && (e.Kind == sendCommitted || e.Kind == checkCommitted) {
			note(falseCommit, e.Transfer)
		}
		if hasDebit && (e.Kind == sendRolledBack || e.Kind == checkRolledBack) {
			note(falseRollback, e.Transfer)
		}
	}
}

// Checks returns how many checks were answered with a commit or a rollback.
func (r *Report) Checks() int { return r.events[checkCommitted] + r.events[checkRolledBack] }

// Err returns nil if the run found nothing wrong.
func (r *Report) Err() error {
	var errs []error
	for _, f := range []fault{noCredit, noDebit, bookedTwice, falseCommit, falseRollback} {
		ids := slices.Compact(slices.Sorted(slices.Values(r.faults[f])))
		if len(ids) > 0 {
			errs = append(errs, fmt.Errorf("%d %s, such as %v", len(ids), f, ids[:min(len(ids), examplesPerFault)]))
		}
	}
	if r.balance != 0 {
		errs = append(errs, fmt.Errorf("the accounts add up to %d, and not to 0", r.balance))
	}
	return errors.Join(errs...)
}

func (r *Report) String() string {
	return fmt.Sprintf(`%d debits and %d credits in %v, with %d kills and %d cuts of the database
Send:  %d committed (%d of them after a COMMIT that seemed to fail), %d rolled back, %d unknown
Check: %d commit, %d rollback, %d unknown
Once:  %d repeats ignored`,
		r.Debits, r.Credits, r.Took.Round(time.Second), r.Kills, r.Cuts,
		r.events[sendCommitted], r.events[doubtResolved], r.events[sendRolledBack], r.events[sendUnknown],
		r.events[checkCommitted], r.events[checkRolledBack], r.events[checkUnknown],
		r.events[repeatIgnored])
}
