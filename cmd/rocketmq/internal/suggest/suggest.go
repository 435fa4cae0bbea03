// Package suggest finds the name that someone meant to type.
package suggest

import "strings"

// Nearest returns the name that is most like typed, or "" if none is close. Letter case does not count.
// A name is close if a third of the letters or fewer differ, or if it contains all that was typed.
func Nearest(typed string, names []string) string {
	folded := strings.ToLower(typed)
	allowed := max(1, len(folded)/3)
	nearest, least := "", 0
	for _, name := range names {
		candidate := strings.ToLower(name)
		edits := distance(folded, candidate)
		isClose := edits <= allowed || len(folded) >= 3 && strings.Contains(candidate, folded)
		if isClose && name != typed && (nearest == "" || edits < least) {
			nearest, least = name, edits
		}
	}
	return nearest
}

// distance counts the bytes to add, remove, replace or swap with a neighbour, to turn a into b.
func distance(a, b string) int {
	twoAbove, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		twoAbove, above, row = above, row, twoAbove
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := above[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(replace, above[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], twoAbove[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
