package suggest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNearest(t *testing.T) {
	names := []string{"orders", "orders-eu", "payments-v2", "ab"}
	for typed, want := range map[string]string{
		"ordres": "orders", "ORDERS": "orders", "orders_eu": "orders-eu", "pay": "payments-v2", "ba": "ab", "invoices": "", "": "", "xy": "",
	} {
		assert.Equal(t, want, Nearest(typed, names), typed)
	}
}
