//go:build !unix

package output

import "os"

// hasNoReader cannot tell here, so a closed pipe shows only at the next write.
func hasNoReader(*os.File) bool { return false }
