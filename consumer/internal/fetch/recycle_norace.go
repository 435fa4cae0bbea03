//go:build !race

package fetch

const overwritesRecycled = false
