// Pop shares one queue among three members. A long job outlasts its invisible time, and holds up no other job.
//
// It starts the mock broker, unless NAMESRV_ADDR names a cluster. POP needs RocketMQ 5.x.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

const (
	longJob = "render the film"
	// invisibleTime is short here, so that the long job outlasts it. The default is 60 s.
	invisibleTime = 3 * time.Second
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var cfg rocketmq.Config // the zero Config reads NAMESRV_ADDR
	if os.Getenv("NAMESRV_ADDR") == "" {
		mock, err := mockbroker.Start(mockbroker.Options{})
		if err != nil {
			return err
		}
		defer mock.Close()
		cfg = mock.Config()
	}
	topic := fmt.Sprint("example-pop-", time.Now().UnixMilli()) // new on each run
	adm, err := admin.New(cfg)
	if err != nil {
		return err
	}
	defer adm.Close(context.WithoutCancel(ctx))
	if err := adm.CreateTopic(ctx, topic, admin.TopicOptions{QueuesPerBroker: 1}); err != nil {
		return err
	}

	jobs := []string{longJob, "resize a", "resize b", "resize c", "resize d", "resize e", "resize f"}
	finished := make(chan string, 2*len(jobs))
	for _, name := range []string{"member 1", "member 2", "member 3"} {
		c, err := startMember(ctx, cfg, topic, name, finished)
		if err != nil {
			return err
		}
		defer c.Close(context.WithoutCancel(ctx))
	}

	p, err := producer.New(cfg, producer.Options{})
	if err != nil {
		return err
	}
	defer p.Close(context.WithoutCancel(ctx))
	for _, job := range jobs {
		// All go to one queue. With a Push, one member would own it, and the others would be idle.
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: topic, ShardingKey: "one queue", Body: []byte(job)}); err != nil {
			return err
		}
	}
	return awaitEachOnce(ctx, jobs, finished)
}

func startMember(ctx context.Context, cfg rocketmq.Config, topic, name string, finished chan<- string) (*consumer.Pop, error) {
	c, err := consumer.NewPop(cfg, consumer.PopOptions{
		Group:         topic + "-workers",
		Concurrency:   1, // a member takes a message only when it has a free worker
		InvisibleTime: invisibleTime,
	})
	if err != nil {
		return nil, err
	}
	// The handler is the same as for a Push.
	work := func(ctx context.Context, m *rocketmq.Received) error {
		takes := 150 * time.Millisecond
		if string(m.Body) == longJob {
			takes = invisibleTime + 500*time.Millisecond // the consumer renews the invisible time meanwhile
		}
		select {
		case <-time.After(takes):
		case <-ctx.Done():
			return ctx.Err()
		}
		fmt.Printf("%s finished %q at attempt %d\n", name, m.Body, m.Attempt)
		finished <- string(m.Body)
		return nil
	}
	err = c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: work})
	if err == nil {
		err = c.Start(ctx)
	}
	if err != nil {
		_ = c.Close(ctx)
		return nil, err
	}
	return c, nil
}

func awaitEachOnce(ctx context.Context, jobs []string, finished <-chan string) error {
	seen := map[string]bool{}
	for range jobs {
		select {
		case job := <-finished:
			if seen[job] {
				return fmt.Errorf("%q was done twice", job)
			}
			seen[job] = true
		case <-ctx.Done():
			return fmt.Errorf("%d of %d jobs are done: %w", len(seen), len(jobs), ctx.Err())
		}
	}
	return nil
}
