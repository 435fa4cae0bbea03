package transfers

import (
	"context"
	"database/sql"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
)

// runConsumer is the service of the payee's bank.
func runConsumer(ctx context.Context, spec spec, emit func(event)) error {
	db, log, err := openBank(spec.DatabaseAddr, payeeDatabase, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	credit := func(ctx context.Context, t transfer, m *rocketmq.Received) error {
		hasRun := false
		err := log.Once(spec.Topic, func(ctx context.Context, tx *sql.Tx, _ *rocketmq.Received) error {
			hasRun = true
			return book(ctx, tx, t, t.Amount)
		})(ctx, m)
		if err == nil && !hasRun {
			emit(event{Kind: repeatIgnored, Transfer: t.ID})
		}
		return err
	}

	c, err := consumer.NewPush(rocketmq.Config{NameServers: spec.NameServers}, consumer.PushOptions{Group: spec.Topic, Start: rocketmq.Earliest()})
	if err != nil {
		return err
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: spec.Topic, Handler: consumer.JSON(credit)}); err != nil {
		return err
	}
	return c.Run(ctx)
}
