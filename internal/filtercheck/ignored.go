package filtercheck

import (
	"fmt"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/sql92"
)

// A broker accepts some filters of which it reads only a part. It then skips messages that the user wants, and the
// group's offset moves past them. These checks refuse such filters.

// firstSearchVersion is the version number of RocketMQ 5.1.3, the first with CONTAINS, STARTSWITH and ENDSWITH.
const firstSearchVersion = 439

// checkSQL refuses an expression that the newest broker would refuse, or would not read to its end.
func checkSQL(text string) error {
	expr, err := sql92.Compile(text, true)
	if err != nil {
		return fmt.Errorf("%w: Filter is not valid SQL92: %w", rocketmq.ErrInvalid, err)
	}
	if ignored := expr.Ignored(); ignored != "" {
		return fmt.Errorf("%w: a broker would ignore this part of the Filter: %.200q; %s", rocketmq.ErrInvalid, ignored, adviceOn(ignored))
	}
	return nil
}

func adviceOn(ignored string) string {
	switch {
	case strings.HasPrefix(strings.ToUpper(ignored), "LIKE"):
		return "RocketMQ has no LIKE, but from 5.1.3 on it has STARTSWITH, ENDSWITH and CONTAINS"
	case ignored[0] == '+' || ignored[0] == '-':
		return `RocketMQ has no arithmetic, and a property's name cannot have a "-"`
	default:
		return "it stops reading at the first text that cannot continue the expression"
	}
}

// checkSQLWithoutSearch is for a broker that is older than firstSearchVersion, and an expression that checkSQL accepts.
func checkSQLWithoutSearch(text, broker string) error {
	const advice = "CONTAINS, STARTSWITH and ENDSWITH need RocketMQ 5.1.3 or later"
	expr, err := sql92.Compile(text, false)
	if err != nil {
		return fmt.Errorf("%w: broker %q cannot read the Filter: %w; %s", rocketmq.ErrInvalid, broker, err, advice)
	}
	if ignored := expr.Ignored(); ignored != "" {
		return fmt.Errorf("%w: broker %q would ignore this part of the Filter: %.200q; %s", rocketmq.ErrInvalid, broker, ignored, advice)
	}
	return nil
}

// checkTags refuses a tag with a control character at either end, which a broker cuts off.
func checkTags(expr string) error {
	for tag := range strings.SplitSeq(expr, " || ") {
		if read := protocol.SplitTags(tag); len(read) != 1 || read[0] != tag {
			return fmt.Errorf("%w: a broker would ignore the control characters around this tag of the Filter: %.200q", rocketmq.ErrInvalid, tag)
		}
	}
	return nil
}
