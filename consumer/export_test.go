package consumer

// BufferedBytes is how much of the budget is in use.
func (c *Push) BufferedBytes() int { return c.core.budget.Used() }
