package pop

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
)

// The version numbers of the RocketMQ releases that matter to POP.
const (
	// firstVersion is that of 5.1.4, the first with batch acks.
	firstVersion = 441
	// firstSuspendVersion is that of 5.5.0. It can release a message at no cost, and names the group in each retry.
	firstSuspendVersion = 513
)

var errProxy = fmt.Errorf("%w: RocketMQ's proxy does not pass on the acknowledgements of POP; "+
	"give the name servers' addresses instead, or use a Push", rocketmq.ErrUnsupported)

// CheckSupport returns an error that matches ErrUnsupported if one of a topic's brokers cannot serve POP. It leaves out
// a broker that cannot be reached now, which is checked before its first pop.
//
// route is nil if the topic does not exist yet. The error then says that none of the cluster's brokers can serve POP.
func CheckSupport(ctx context.Context, env *part.Env, route *cluster.Route) error {
	if route == nil {
		return checkCluster(ctx, env)
	}
	checks, ctx := errgroup.WithContext(ctx)
	for _, b := range route.Brokers {
		checks.Go(func() error {
			_, err := versionOf(ctx, env, b.Name, b.Master)
			return onlyUnsupported(err)
		})
	}
	return checks.Wait()
}

func checkCluster(ctx context.Context, env *part.Env) error {
	brokers, err := env.Cluster.AllBrokers(ctx)
	if errors.Is(err, rocketmq.ErrUnsupported) { // a name server lists them
		return errProxy
	}
	var unsupported error
	for _, b := range brokers {
		_, err := versionOf(ctx, env, b.Name, b.Master)
		unsupported = onlyUnsupported(err)
		if unsupported == nil {
			break
		}
	}
	return unsupported
}

func onlyUnsupported(err error) error {
	if errors.Is(err, rocketmq.ErrUnsupported) {
		return err
	}
	return nil
}

// versionOf returns the version number of the master at addr, or an error if that master cannot serve POP.
func versionOf(ctx context.Context, env *part.Env, broker, addr string) (int, error) {
	version, err := env.Cluster.Connect(ctx, addr, env.RequestTimeout())
	switch {
	case err != nil:
		return 0, err
	case env.Cluster.KnownProxy(addr):
		return 0, errProxy
	case version < firstVersion:
		return 0, fmt.Errorf("%w: POP needs RocketMQ 5.1.4 or later, and broker %q is older; use a Push", rocketmq.ErrUnsupported, broker)
	}
	return version, nil
}
