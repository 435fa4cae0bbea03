package producer

import "context"

// withValues is a context that also has the values of a second context, but not its deadline or cancellation. It lets
// Config.Credentials see the caller's values in work that does not end with the caller's context.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	// Package context uses Value to find the parent that can cancel it, so the first context must answer first.
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}
