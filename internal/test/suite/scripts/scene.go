package scripts

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/offsetstore"
)

// sceneCommands are the commands that act on the cluster without rocketmq.
func sceneCommands() map[string]Command {
	return map[string]Command{
		"newtopic": command(2, (*script).newTopic),
		"fill":     command(2, (*script).fill),
		"member":   command(1, (*script).join),
		"leave":    command(1, (*script).leave),
		"await":    command(1, (*script).await),
		"handled":  command(0, (*script).handled),
		"broker":   command(2, (*script).broker),
		"advance":  command(1, (*script).advance),
	}
}

func (s *script) newTopic(ts *testscript.TestScript, args []string) {
	topic, queues := args[0], number(ts, args[1])
	if s.h.Operator.Credentials == nil {
		s.h.SetQueues(topic, queues) // its requests are not signed
		return
	}
	ts.Check(s.h.Admin().CreateTopic(s.h.Ctx, topic, admin.TopicOptions{QueuesPerBroker: queues}))
}

func (s *script) fill(ts *testscript.TestScript, args []string) {
	s.h.Send(number(ts, args[1]), s.h.QueuesOf(args[0])...)
}

// A member is a push consumer or a POP consumer.
type member interface {
	harness.Member
	harness.Closer
}

func (s *script) join(ts *testscript.TestScript, args []string) {
	flags := flag.NewFlagSet("member", flag.ContinueOnError)
	group := flags.String("group", s.h.Group, "")
	topic := flags.String("topic", s.h.Topic, "")
	tag := flags.String("tag", "*", "")
	orderly := flags.Bool("orderly", false, "")
	broadcast := flags.Bool("broadcast", false, "")
	pop := flags.Bool("pop", false, "")
	trace := flags.Bool("trace", false, "")
	attempts := flags.Int("attempts", 0, "")
	fail := flags.String("fail", "^$", "") // no body is empty
	hang := flags.String("hang", "^$", "")
	ts.Check(flags.Parse(args[1:]))

	h := *s.h
	if *trace {
		h.Config.TraceTopic = rocketmq.DefaultTraceTopic
	}
	h.Faults.AllowAny() // scripts move offsets, delete topics and break brokers under their members
	ending, end := context.WithCancel(context.Background())
	ts.Defer(end)
	sub := consumer.Subscription{Topic: *topic, Filter: rocketmq.Tags(*tag)}
	sub.Handler = handler(ending, pattern(ts, *fail), pattern(ts, *hang))
	if *pop {
		s.members[args[0]] = h.PopTo(consumer.PopOptions{Group: *group, Instance: args[0], MaxAttempts: *attempts}, sub)
		return
	}
	opts := consumer.PushOptions{Group: *group, Instance: args[0], MaxAttempts: *attempts, Orderly: *orderly, Broadcast: *broadcast}
	if *broadcast {
		opts.Offsets = offsetstore.NewMemory()
	}
	s.members[args[0]] = h.PushTo(opts, sub)
}

// handler fails the messages that match fail. It holds those that match hang, until the call or the script ends.
func handler(ending context.Context, fail, hang *regexp.Regexp) harness.Handler {
	return func(ctx context.Context, m *rocketmq.Received) error {
		if fail.Match(m.Body) {
			return harness.ErrRefused
		}
		if !hang.Match(m.Body) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ending.Done():
			return nil
		}
	}
}

func (s *script) member(ts *testscript.TestScript, name string) member {
	if s.members[name] == nil {
		ts.Fatalf("there is no member %s", name)
	}
	return s.members[name]
}

func (s *script) leave(ts *testscript.TestScript, args []string) { s.h.Close(s.member(ts, args[0])) }

func (s *script) await(ts *testscript.TestScript, args []string) {
	what, args := args[0], args[1:]
	switch {
	case what == "calls" && len(args) == 1:
		s.h.AwaitCalls(number(ts, args[0]))
	case what == "dead-letters" && len(args) == 1:
		s.awaitDeadLetters(number(ts, args[0]))
	case what == "caught-up" && len(args) == 0:
		s.h.Queues = s.h.QueuesOf(s.h.Topic)
		s.h.AwaitCaughtUp()
	case what == "divided" && len(args) > 0:
		var members []harness.Member
		for _, name := range args {
			members = append(members, s.member(ts, name))
		}
		s.h.Queues = s.h.QueuesOf(s.h.Topic)
		s.h.AwaitDivided(members...)
	case what == "stored" && len(args) == 2:
		printBodies(ts, harness.Bodies(s.h.Stored(args[0], number(ts, args[1]))))
	case what == "file" && len(args) == 2:
		want := pattern(ts, args[1])
		poll(ts, args[1], func() bool { return want.MatchString(ts.ReadFile(args[0])) })
	default:
		ts.Fatalf("cannot await %s %q", what, args)
	}
}

// reregisterEvery is how long a script waits for dead letters before it suspects their route.
const reregisterEvery = 3 * time.Second

// awaitDeadLetters allows for a real name server, which drops a registration that has the same data version as a
// concurrent one. It then lacks the new dead-letter topic, until the broker registers all topics under a later version.
// Setting brokerPermission to its default makes the broker do that.
func (s *script) awaitDeadLetters(n int) {
	if s.h.Mock != nil {
		s.h.AwaitDeadLetters(n)
		return
	}
	client, registeredAt := s.h.Admin(), time.Now()
	s.h.Await("dead letters", func() bool {
		found := 0
		for _, err := range client.DeadLetters(s.h.Ctx, s.h.Group, time.Time{}) {
			if err == nil {
				found++
			}
		}
		if found < n && time.Since(registeredAt) > reregisterEvery {
			registeredAt = time.Now()
			for _, b := range s.h.Brokers {
				s.h.UpdateBrokerConfig(b.Addr, "brokerPermission=6")
			}
		}
		return found >= n
	})
}

func (s *script) handled(ts *testscript.TestScript, _ []string) {
	printBodies(ts, harness.Bodies(s.h.Calls.All()))
}

func printBodies(ts *testscript.TestScript, bodies []string) {
	stdout := ts.Stdout()
	for _, body := range bodies {
		fmt.Fprintln(stdout, body)
	}
}

func (s *script) mock(ts *testscript.TestScript) *mockbroker.Cluster {
	if s.h.Mock == nil {
		ts.Fatalf("this command needs the mock")
	}
	return s.h.Mock
}

func (s *script) broker(ts *testscript.TestScript, args []string) {
	i := number(ts, args[1])
	broker := s.mock(ts).Broker(i)
	switch args[0] {
	case "break":
		s.mend[i] = broker.Inject(mockbroker.Fault{Effect: mockbroker.Disconnect}).Clear
		ts.Defer(s.mend[i]) // so that members can close
	case "mend":
		s.mend[i]()
	case "stop":
		broker.Stop()
	case "start":
		ts.Check(broker.Start())
	default:
		ts.Fatalf("cannot %s a broker", args[0])
	}
}

func (s *script) advance(ts *testscript.TestScript, args []string) {
	d, err := time.ParseDuration(args[0])
	ts.Check(err)
	s.mock(ts).Advance(d)
}
