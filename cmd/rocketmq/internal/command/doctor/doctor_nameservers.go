package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// A nameServer is what one name server says. Name servers share no state, so each is asked by a client of its own.
type nameServer struct {
	addr    string
	err     error // why it did not list the brokers
	badName error // the address or the topic is not valid
	brokers []admin.Broker
	topics  []string
	queues  []rocketmq.Queue // of the topic that is asked for
}

// checkNameServers also returns the one that knows the most. That has no brokers if none works.
func checkNameServers(ctx context.Context, cfg rocketmq.Config, topic string) (findings []finding, best nameServer, _ error) {
	servers := inParallel(cfg.NameServers, func(addr string) nameServer { return askNameServer(ctx, cfg, addr, topic) })
	for _, s := range servers {
		if s.badName != nil {
			return nil, nameServer{}, s.badName
		}
		if len(s.brokers)+len(s.queues) > len(best.brokers)+len(best.queues) {
			best = s
		}
	}
	for _, s := range servers {
		findings = append(findings, s.check(servers)...)
	}
	return findings, best, nil
}

func askNameServer(ctx context.Context, cfg rocketmq.Config, addr, topic string) nameServer {
	s := nameServer{addr: addr}
	cfg.NameServers = []string{addr}
	client, err := admin.New(cfg)
	if err != nil {
		s.badName = err
		return s
	}
	defer closeClient(client)
	s.topics, s.err = client.Topics(ctx)
	if s.err != nil {
		return s
	}
	if topic != "" {
		s.queues, err = client.Queues(ctx, topic) // the topic's own check says why it has none
		if errors.Is(err, rocketmq.ErrInvalid) {
			s.badName = err
			return s
		}
	}
	s.brokers, err = client.Brokers(ctx)
	if len(s.brokers) == 0 { // otherwise each broker has its own error
		s.err = err
	}
	return s
}

func (s nameServer) check(all []nameServer) []finding {
	r := report{subject: "name server " + s.addr}
	switch {
	case errors.Is(s.err, rocketmq.ErrUnsupported):
		r.add(problem, "name-server", textOf(s.err), "give the address of a name server, whose port is usually 9876")
	case s.err != nil:
		r.add(problem, "name-server", textOf(s.err), "check the address, that the name server runs, the firewalls on the way, and that both sides agree on TLS")
	case len(s.brokers) == 0:
		r.add(problem, "name-server", "no broker has registered", "start a broker, and check that its namesrvAddr lists this name server")
	default:
		s.compare(&r, all)
	}
	return r.orFine("name-server", "answers, and lists "+output.Count(len(s.brokers), "broker"))
}

// compare reports what other name servers know and s does not.
func (s nameServer) compare(r *report, all []nameServer) {
	const advice = "list every name server in the namesrvAddr of every broker; a name server that has just started needs 30 s"
	if missing := lacks(s, all, nameServer.brokerNames); len(missing) > 0 {
		r.add(problem, "name-servers-agree", "lacks what another name server lists: "+some(missing), advice)
		return
	}
	if missing := lacks(s, all, func(s nameServer) []rocketmq.Queue { return s.queues }); len(missing) > 0 {
		r.add(problem, "name-servers-agree", "lacks queues that another name server lists: "+some(missing), advice)
		return
	}
	if missing := lacks(s, all, func(s nameServer) []string { return s.topics }); len(missing) > 0 {
		r.add(warning, "name-servers-agree", "lacks topics that another name server lists: "+some(missing),
			"run this again in 30 s; if a topic was deleted, delete it again with all name servers named")
	}
}

func (s nameServer) brokerNames() (names []string) {
	for _, b := range s.brokers {
		name := fmt.Sprintf("%s (id %d) at %s", b.Name, b.ID, b.Addr)
		names = append(names, name)
		if b.Writable {
			names = append(names, "the write permission of "+b.Name)
		}
	}
	return names
}

// lacks returns the items that one of all has and s does not.
func lacks[T comparable](s nameServer, all []nameServer, itemsOf func(nameServer) []T) (missing []T) {
	seen := map[T]bool{}
	for _, item := range itemsOf(s) {
		seen[item] = true
	}
	for _, other := range all {
		for _, item := range itemsOf(other) {
			if !seen[item] {
				seen[item] = true
				missing = append(missing, item)
			}
		}
	}
	return missing
}
