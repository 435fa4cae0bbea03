package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

type kind uint8

const (
	cut              kind = iota // connections are closed, again and again
	delay                        // everything is late, sometimes by more than a request's timeout
	blackhole                    // nothing gets through
	loseThenCut                  // replies are lost, and then the connections die
	loseReplies                  // replies are lost, and the connections live on
	kill                         // a crash, and a start on the same data
	restart                      // a consumer process stops gracefully, and another starts
	failover                     // a master and its replica change places
	killThenFailover             // a master crashes, its replica takes over, and it comes back as the replica
)

func (k kind) String() string {
	return [...]string{"cut", "delay", "blackhole", "lose replies then cut", "lose replies", "kill", "restart", "failover", "kill then failover"}[k]
}

func (k kind) changesMaster() bool { return k == failover || k == killThenFailover }

type role uint8

const (
	broker role = iota
	nameServer
	member
)

type target struct {
	role  role
	index int
}

func (t target) String() string {
	return fmt.Sprint([...]string{"broker", "name server", "member"}[t.role], " ", t.index)
}

type fault struct {
	kind       kind
	target     target
	after      time.Duration // from the start of its burst
	length     time.Duration
	share      float64 // of a server's connections; zero is all
	delayingBy time.Duration
}

func (f fault) String() string {
	text := fmt.Sprintf("%v: %v at +%v for %v", f.target, f.kind, f.after, f.length)
	if f.kind == delay {
		text += fmt.Sprint(" by ", f.delayingBy)
	}
	if f.share > 0 {
		text += fmt.Sprintf(" on %.0f%% of connections", 100*f.share)
	}
	return text
}

// A Plan is a run's faults.
type Plan struct {
	bursts [][]fault
	// timeout is the clients' RequestTimeout. It is short, so that faults outlast attempts and whole sends.
	timeout time.Duration
}

// RandomPlan deals faults from a shuffled deck, so that a run of some length has every kind. None outlasts longest.
func RandomPlan(seed uint64, faults, perBurst int, longest time.Duration) Plan {
	var (
		random = rand.New(rand.NewPCG(seed, 1))
		deck   []fault
		bursts [][]fault
	)
	for n := range faults {
		if n%perBurst == 0 {
			bursts = append(bursts, nil)
		}
		if len(deck) == 0 {
			deck = newDeck(n == 0)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		bursts[n/perBurst], deck = append(bursts[n/perBurst], deck[0].randomized(random, longest)), deck[1:]
	}
	return Plan{bursts, longest / 3}
}

// WithFailovers returns the plan with a change of master added to each burst. Every second one follows a crash.
func (p Plan) WithFailovers(seed uint64) Plan {
	random := rand.New(rand.NewPCG(seed, 3))
	bursts := make([][]fault, len(p.bursts))
	for i, faults := range p.bursts {
		change := fault{kind: failover, target: target{role: broker}}
		if i%2 == 1 {
			change.kind = killThenFailover
		}
		bursts[i] = append(slices.Clone(faults), change.randomized(random, p.timeout))
	}
	return Plan{bursts, p.timeout}
}

func (p Plan) hasFailovers() bool {
	return slices.ContainsFunc(slices.Concat(p.bursts...), func(f fault) bool { return f.kind.changesMaster() })
}

func newDeck(first bool) (deck []fault) {
	add := func(r role, kinds ...kind) {
		for _, k := range kinds {
			deck = append(deck, fault{kind: k, target: target{role: r}})
		}
	}
	add(broker, cut, cut, cut, cut, delay, delay, delay, blackhole, blackhole, blackhole, blackhole, blackhole)
	add(broker, loseThenCut, loseThenCut, loseThenCut, kill, kill, kill)
	add(nameServer, cut, delay, blackhole, loseReplies, kill, kill)
	add(member, kill, kill, kill, restart, restart)
	// Only the timeout of a long poll reveals that its reply was lost, so this one is slow to recover from.
	if first {
		add(broker, loseReplies)
	}
	return deck
}

func (f fault) randomized(random *rand.Rand, longest time.Duration) fault {
	upTo := func(d time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(d) + 1)).Round(time.Millisecond)
	}
	f.target.index = random.IntN([...]int{Brokers, 2, members}[f.target.role])
	f.after, f.length = upTo(longest/2), longest/5+upTo(longest*4/5)
	if f.kind == delay {
		f.delayingBy = upTo(longest / 3)
	}
	if f.kind < kill && random.IntN(2) == 0 {
		f.share = 0.2 + 0.5*random.Float64()
	}
	return f
}

// ShortPlan has two bursts, of processes and of the network, and leaves nothing that is slow to recover from: the
// brokers restart after the consumer was killed, and so forget its locks.
func ShortPlan(seed uint64) Plan {
	const timeout = 2 * time.Second
	random := rand.New(rand.NewPCG(seed, 2))
	draw := func(k kind, r role) fault {
		return fault{kind: k, target: target{role: r}}.randomized(random, time.Second)
	}
	crash := draw(kill, member)
	crash.after = 0
	processes := []fault{crash, draw(kill, nameServer)}
	for i := range Brokers {
		f := draw(kill, broker)
		f.target.index, f.after = i, f.after+500*time.Millisecond
		processes = append(processes, f)
	}
	hole := draw(blackhole, broker)
	hole.length = timeout + timeout/4
	network := []fault{draw(cut, broker), draw(delay, broker), hole, draw(loseThenCut, broker), draw(blackhole, nameServer)}
	return Plan{[][]fault{processes, network}, timeout}
}
