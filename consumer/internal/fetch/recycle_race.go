//go:build race

package fetch

// overwritesRecycled lets a user who keeps a recycled message find that out in a test.
const overwritesRecycled = true
