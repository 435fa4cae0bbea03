package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/interop"
)

// play makes the Java client, and with admin also mqadmin, use every part of the protocol that the library does.
func play(ctx context.Context, c *interop.Cluster, java *interop.Java, admin bool) error {
	cfg := interop.JavaConfig{NameServers: c.NameServerAddrs(), Group: "senders"}
	for _, topic := range []string{"Plain", "Packed", "Tx", "%RETRY%readers"} {
		if err := c.CreateTopic(ctx, topic, 1, ""); err != nil {
			return err
		}
	}
	if err := send(ctx, java, cfg); err != nil {
		return err
	}

	cfg.Group = "readers"
	readers, err := java.NewPush(ctx, interop.JavaPushOptions{
		JavaConsumerOptions: interop.JavaConsumerOptions{JavaConfig: cfg, Subscriptions: []interop.JavaSubscription{
			{Topic: "Plain", Tags: "订单 || batch"}, {Topic: "Packed"}, {Topic: "Tx", SQL: "n > 0"},
		}},
		Failures: map[string]int{"键-1": 1},
	})
	if err != nil {
		return err
	}
	cfg.Group = "lockers"
	lockers, err := java.NewPush(ctx, interop.JavaPushOptions{Orderly: true, JavaConsumerOptions: interop.JavaConsumerOptions{
		JavaConfig: cfg, Subscriptions: []interop.JavaSubscription{{Topic: "Packed"}},
	}})
	if err != nil {
		return err
	}
	// Four plain messages and the retry of one, three packed and two committed.
	if err := await(ctx, func() bool { return len(readers.Deliveries()) >= 10 && len(lockers.Deliveries()) >= 3 }); err != nil {
		return fmt.Errorf("deliveries: %w", err)
	}
	if _, err := java.ReadAll(ctx, interop.JavaRead{JavaConfig: cfg, Topic: "Plain"}); err != nil {
		return err
	}
	if admin {
		for _, command := range []string{"clusterList", "topicStatus -t Plain", "consumerProgress -g readers",
			"consumerConnection -g readers", "queryMsgByKey -t Plain -k b1", "resetOffsetByTime -g readers -t Packed -s 1"} {
			if _, err := c.MQAdmin(ctx, strings.Fields(command)...); err != nil {
				return err
			}
		}
	}
	if err := readers.Close(ctx); err != nil {
		return err
	}
	return lockers.Close(ctx)
}

func send(ctx context.Context, java *interop.Java, cfg interop.JavaConfig) error {
	var p *interop.JavaProducer
	for _, codec := range []string{"LZ4", "ZSTD", "ZLIB"} {
		var err error
		own := cfg
		own.Group += "-" + codec
		if p, err = java.NewProducer(ctx, interop.JavaProducerOptions{JavaConfig: own, Compression: codec}); err != nil {
			return err
		}
		body := strings.Repeat("压缩 "+codec+" ", 600)
		if _, err := p.Send(ctx, interop.Sync, interop.JavaMessage{Topic: "Packed", Tag: codec, Body: []byte(body)}); err != nil {
			return err
		}
	}
	for mode, msgs := range map[interop.SendMode][]interop.JavaMessage{
		interop.Sync: {{
			Topic: "Plain", Tag: "订单", Keys: []string{"键-1", "ключ"}, Flag: -7, Body: []byte("你好, wörld 🚀"),
			Properties: map[string]string{"城市": "杭州", "emoji": "🚀", "escapes": "\" \\ / \t \n <&> \u2028"},
		}, {Topic: "Created", Body: []byte("delayed, to a topic that this send creates"), DelayLevel: 1}},
		interop.Oneway: {{Topic: "Plain", Tag: "订单", Body: []byte{0, 1, 2, 0xff}}},
		interop.Batch: {
			{Topic: "Plain", Tag: "batch", Keys: []string{"b1"}, Flag: 1, Body: []byte("first")},
			{Topic: "Plain", Tag: "batch", Properties: map[string]string{"第": "二"}, Body: []byte("second")},
		},
	} {
		if _, err := p.Send(ctx, mode, msgs...); err != nil {
			return err
		}
	}
	for _, local := range []interop.TxState{interop.TxCommit, interop.TxRollback, interop.TxUnknown} {
		msg := interop.JavaMessage{Topic: "Tx", Body: []byte(local), Properties: map[string]string{"n": "1"}}
		check := local
		if local == interop.TxUnknown {
			check = interop.TxCommit
		}
		if _, err := p.SendTransaction(ctx, msg, local, check); err != nil {
			return err
		}
	}
	return nil
}

func await(ctx context.Context, cond func() bool) error {
	for !cond() {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
