package main

import (
	"context"
	"errors"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/rocketmq/rocketmq/internal/test/chaos/rolling"
	"github.com/rocketmq/rocketmq/internal/test/interop"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func official() rolling.Program {
	return rolling.Program{Name: "official Go", Consume: func(spec rolling.Spec, handle func([]byte)) (func() error, error) {
		rlog.SetLogLevel("fatal")
		c, err := consumer.NewPushConsumer(
			consumer.WithNsResolver(primitive.NewPassthroughResolver(spec.NameServers)),
			consumer.WithGroupName(spec.Group),
			consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
			consumer.WithConsumerOrder(spec.Orderly),
		)
		if err != nil {
			return nil, err
		}
		err = c.Subscribe(spec.Topic, consumer.MessageSelector{}, func(_ context.Context, msgs ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			for _, msg := range msgs {
				handle(msg.Body)
			}
			return consumer.ConsumeSuccess, nil
		})
		if err != nil {
			return nil, err
		}
		return c.Shutdown, c.Start()
	}}
}

// javaMember is a JVM with one consumer.
type javaMember struct {
	jvm  *interop.Java
	push *interop.JavaPush
}

func java(cluster *interop.Cluster) rolling.Client {
	return rolling.Client{Name: "Java", Pops: true, Start: func(ctx context.Context, spec rolling.Spec) (rolling.Member, error) {
		if spec.Pop {
			if err := cluster.SetPopMode(ctx, spec.Group, spec.Topic); err != nil {
				return nil, err
			}
		}
		jvm, err := interop.StartJava(ctx, interop.JavaOptions{Line: cluster.Line})
		if err != nil {
			return nil, err
		}
		opts := interop.JavaPushOptions{
			JavaConsumerOptions: interop.JavaSubscribe(spec.Group, spec.Topic), Orderly: spec.Orderly, HandlerDelay: rolling.HandlerTime,
			Pop: spec.Pop,
		}
		opts.NameServers = spec.NameServers
		push, err := jvm.NewPush(ctx, opts)
		if err != nil {
			return nil, errors.Join(err, jvm.Close())
		}
		return javaMember{jvm, push}, nil
	}}
}

// Deliveries leaves out the calls that a shutdown interrupted.
func (m javaMember) Deliveries() (handled []rolling.Delivery) {
	for _, d := range m.push.Deliveries() {
		if !d.Failed {
			handled = append(handled, rolling.Delivery{Body: string(d.Body), End: d.End})
		}
	}
	return handled
}

func (m javaMember) Stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	return errors.Join(m.push.Close(ctx), m.jvm.Close())
}
