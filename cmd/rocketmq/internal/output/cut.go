package output

import "strings"

// Cut returns about the first limit bytes of text, with "..." if it left some out. It splits no character.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	var kept strings.Builder
	for i, r := range text {
		if i >= limit {
			break
		}
		kept.WriteRune(r)
	}
	return kept.String() + "..."
}
