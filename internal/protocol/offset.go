package protocol

import (
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/rocketmq/rocketmq"
)

// CheckOffset refuses a queue that cannot exist, and a negative offset.
func CheckOffset(q rocketmq.Queue, offset int64) error {
	switch {
	case q.Topic == "" || q.Broker == "" || q.ID < 0 || int64(q.ID) > math.MaxInt32 || !utf8.ValidString(q.String()):
		return fmt.Errorf("%w: queue %.200q needs a topic, a broker and a 32-bit id from 0", rocketmq.ErrInvalid, q)
	case offset < 0:
		return fmt.Errorf("%w: offset %d of queue %.200q is negative", rocketmq.ErrInvalid, offset, q)
	}
	return nil
}
