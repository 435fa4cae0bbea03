package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Broker is one server: a master or a replica.
type Broker struct {
	// Cluster is the name of the broker's cluster.
	Cluster string
	// Name is the broker's name. A master and its replicas share it.
	Name string
	// ID is 0 for the master. A replica has another id.
	ID int64
	// Addr is the address that the server has given to the name servers.
	Addr string
	// Writable says that this is a master, and that the name servers let producers send to it.
	Writable bool

	// Version is the version of RocketMQ, such as "5.5.1".
	Version string
	// DiskUsed is the used part of the disk that holds the messages, from 0 to 1. It is -1 if the broker does not tell.
	DiskUsed float64
	// InRate and OutRate are the messages stored and handed out in a second, over the last 10 s.
	InRate, OutRate float64
	// Err says why the server did not tell its version, disk and rates. They are then zero.
	Err error `json:"-"`
}

// Brokers returns the masters and replicas that the name servers list, sorted by name and id. A server that does not
// answer is listed with an Err. The returned error joins all those errors, and names each broker that has no master.
func (c *Client) Brokers(ctx context.Context) ([]Broker, error) {
	listed, err := c.cluster.AllBrokers(ctx)
	if err != nil {
		return nil, err
	}
	writable, err := c.writableBrokers(ctx)
	errs := []error{err}
	var brokers []Broker
	for _, b := range listed {
		if b.Master == "" {
			errs = append(errs, errNoMaster(b))
		}
		for _, id := range slices.Sorted(maps.Keys(b.Addrs)) {
			brokers = append(brokers, Broker{Cluster: b.Cluster, Name: b.Name, ID: id, Addr: b.Addrs[id], Writable: id == 0 && writable[b.Name]})
		}
	}
	var calls sync.WaitGroup
	for i := range brokers {
		calls.Go(func() { brokers[i].Err = c.readFigures(ctx, &brokers[i]) })
	}
	calls.Wait()
	for _, b := range brokers {
		errs = append(errs, b.Err)
	}
	return brokers, cluster.JoinErrors(errs...)
}

// writableBrokers looks at the route of a topic that every broker has, and that is writable unless its broker is not.
func (c *Client) writableBrokers(ctx context.Context) (map[string]bool, error) {
	parts, _, err := c.placement(ctx, protocol.SelfTestTopic)
	writable := map[string]bool{}
	for name, part := range parts {
		writable[name] = part.Perm&protocol.PermWrite != 0
	}
	return writable, err
}

func (c *Client) readFigures(ctx context.Context, b *Broker) error {
	info, err := decode[protocol.Table](c.cluster.Call(ctx, b.Addr, protocol.NewCommand(protocol.ReqRuntimeInfo, nil, nil)))
	if err != nil {
		return fmt.Errorf("broker %s: %w", b.Name, err)
	}
	b.Version = strings.ReplaceAll(strings.TrimPrefix(info.Values["brokerVersionDesc"], "V"), "_", ".")
	b.DiskUsed = firstNumber(info.Values["commitLogDiskRatio"])
	b.InRate = max(firstNumber(info.Values["putTps"]), 0)
	b.OutRate = max(firstNumber(info.Values["getTransferredTps"]), firstNumber(info.Values["getTransferedTps"]), 0) // 5.x and 4.x
	return nil
}

// firstNumber returns the number that a list begins with, or -1 if that is not a finite one from 0 on.
func firstNumber(list string) float64 {
	first, _, _ := strings.Cut(list, " ")
	n, err := strconv.ParseFloat(first, 64)
	if isUsable := err == nil && n >= 0 && !math.IsInf(n, 0); !isUsable {
		return -1
	}
	return n
}

// SetWritable takes a broker's write permission away, or gives it back. It returns when a name server shows the change.
// Consumers go on reading. Producers notice it when they next refresh their routes, and their sharding keys then move.
//
// It sets brokerPermission on the master. The master keeps that over a restart if it was started with a settings file,
// and can write to it. A replica that becomes the master has its own setting. Giving the permission back also undoes
// mqadmin wipeWritePerm.
func (c *Client) SetWritable(ctx context.Context, broker string, writable bool) error {
	b, err := c.brokerNamed(ctx, broker)
	if err != nil {
		return err
	}
	settings, err := c.brokerSettings(ctx, b)
	if err != nil {
		return err
	}
	perm, err := strconv.Atoi(settings["brokerPermission"])
	if err != nil {
		return fmt.Errorf("rocketmq: broker %s does not tell its brokerPermission: %w", b.Name, err)
	}
	perm &^= protocol.PermWrite
	if writable {
		perm |= protocol.PermWrite
	}
	if _, err := c.call(ctx, b, protocol.ReqUpdateBrokerConfig, nil, fmt.Appendf(nil, "brokerPermission=%d\n", perm)); err != nil {
		return err
	}
	if err := c.awaitWritable(ctx, b.Name, writable); err != nil {
		return fmt.Errorf("broker %s has brokerPermission=%d, but the name servers do not show it yet: %w", b.Name, perm, err)
	}
	return nil
}

func (c *Client) awaitWritable(ctx context.Context, broker string, want bool) error {
	start := time.Now()
	for looks := 1; time.Since(start) < routeWait; looks++ {
		writable, err := c.writableBrokers(ctx)
		if err != nil || writable[broker] == want {
			return err
		}
		if err := backoff.Sleep(ctx, backoff.Delay(looks, 10*time.Millisecond, time.Second)); err != nil {
			return err
		}
	}
	return errors.New("rocketmq: gave up after " + routeWait.String())
}

func (c *Client) brokerNamed(ctx context.Context, name string) (*cluster.Broker, error) {
	all, err := c.cluster.AllBrokers(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, b := range all {
		if b.Name == name {
			return b, nil
		}
		names = append(names, b.Name)
	}
	return nil, fmt.Errorf("%w: broker is %q, and must be one of %q", rocketmq.ErrInvalid, name, names)
}

// brokerSettings returns the configuration of b's master.
func (c *Client) brokerSettings(ctx context.Context, b *cluster.Broker) (map[string]string, error) {
	resp, err := c.call(ctx, b, protocol.ReqBrokerConfig, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("read the broker's settings: %w", err)
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(resp.Body)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = value
	}
	return settings, nil
}
