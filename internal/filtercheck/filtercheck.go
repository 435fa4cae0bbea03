// Package filtercheck makes the checks of a filter that a broker leaves to its clients.
package filtercheck

import (
	"context"
	"errors"
	"fmt"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Text refuses a filter that the newest broker would refuse, or would read only in part. It makes no request.
func Text(s protocol.Subscription) error {
	if s.Type == protocol.ExpressionSQL {
		// A broker checks the SQL again, but a proxy accepts anything.
		return checkSQL(s.Expression)
	}
	return checkTags(s.Expression)
}

// OnBroker has the broker at addr compile an SQL filter that Text accepts. This must come before the first pull,
// because in a pull, SQL that does not compile lets every message pass.
func OnBroker(ctx context.Context, c *cluster.Client, broker, addr, wireGroup string, s protocol.Subscription) error {
	version, err := c.Connect(ctx, addr, c.Config().RequestTimeout)
	if err != nil {
		return fmt.Errorf("check the SQL of Filter: %w", err)
	}
	if version < firstSearchVersion {
		if err := checkSQLWithoutSearch(s.Expression, broker); err != nil {
			return err
		}
	}
	body := protocol.CheckClientConfig{ClientID: c.ID(), Group: wireGroup, Subscription: s}
	req := protocol.NewCommand(protocol.ReqCheckClientConfig, &protocol.BrokerRequest{Broker: broker}, protocol.Marshal(body))
	_, err = c.Call(ctx, addr, req)
	if errors.Is(err, rocketmq.ErrUnsupported) {
		return fmt.Errorf("an SQL Filter needs enablePropertyFilter=true on the broker: %w", err)
	}
	if err != nil {
		return fmt.Errorf("check the SQL of Filter: %w", err)
	}
	return nil
}
