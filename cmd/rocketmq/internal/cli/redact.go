package cli

import (
	"strconv"
	"strings"
)

// redact hides the secret of each argument that looks like a URL with credentials. A URL in the wrong place, such as
// after a mistyped flag, would otherwise be quoted in the error.
func redact(text string, args []string) string {
	for _, arg := range args {
		at := strings.LastIndexByte(arg, '@')
		if at < 0 {
			continue
		}
		user := arg[:at]
		if _, afterScheme, ok := strings.Cut(user, "://"); ok {
			user = afterScheme
		}
		_, secret, _ := strings.Cut(user, ":")
		if secret == "" {
			continue
		}
		quoted := strconv.Quote(secret)
		text = strings.ReplaceAll(text, ":"+secret+"@", ":***@")
		text = strings.ReplaceAll(text, ":"+quoted[1:len(quoted)-1]+"@", ":***@")
	}
	return text
}
