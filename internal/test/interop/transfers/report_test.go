package transfers

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheAuditFindsEachKindOfFault(t *testing.T) {
	one := map[string]int{"a": 1}
	audit := func(b books, events ...event) error {
		var r Report
		r.audit(b, events)
		return r.Err()
	}
	good := books{debits: one, credits: one}
	assert.NoError(t, audit(good, event{sendCommitted, "a"}, event{checkRolledBack, "b"}, event{sendUnknown, "c"}))

	assert.EqualError(t, audit(books{debits: one}), "1 debits have no credit, such as [a]")
	assert.ErrorContains(t, audit(books{credits: one}), string(noDebit))
	assert.ErrorContains(t, audit(books{debits: one, credits: map[string]int{"a": 2}}), string(bookedTwice))
	assert.ErrorContains(t, audit(books{debits: one, credits: one, balance: 5}), "add up to 5")
	assert.ErrorContains(t, audit(good, event{sendCommitted, "b"}), string(falseCommit))
	assert.ErrorContains(t, audit(good, event{checkCommitted, "b"}), string(falseCommit))
	assert.ErrorContains(t, audit(good, event{sendRolledBack, "a"}), string(falseRollback))
	assert.ErrorContains(t, audit(good, event{checkRolledBack, "a"}), string(falseRollback))
}
