package transfers

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rocketmq/rocketmq/internal/test/chaos/child"
)

// A spec tells a child process what to do.
type spec struct {
	NameServers  []string
	DatabaseAddr string
	Topic        string // also the name of both groups
	NaiveCheck   bool

	Name string // is new for each process, and begins the id of each of its transfers
	Rate int    // transfers a second; with none, a sender only answers checks
}

// An event is what a child process tells the run.
type event struct {
	Kind     eventKind
	Transfer string
}

type eventKind int

const (
	sendCommitted  eventKind = iota // Send returned nil
	sendRolledBack                  // Send said that the database has not committed
	sendUnknown
	doubtResolved // COMMIT failed, and Send found that it had worked
	checkCommitted
	checkRolledBack
	checkUnknown
	repeatIgnored
)

type role = child.Role[spec, event]

var (
	senderRole   = role{Name: "transfers-sender", Main: runSender}
	consumerRole = role{Name: "transfers-consumer", Main: runConsumer}
)

// ServeChild plays a sender or a consumer and exits, if this process was started for that. Call it first in main, or
// in a test's init.
func ServeChild() {
	senderRole.Serve()
	consumerRole.Serve()
}

// services are the child processes of a run. Only the run's goroutine calls its methods.
type services struct {
	home               string
	spec               spec
	started            int
	senders, consumers []*child.Process

	mu     sync.Mutex // guards events while a process runs
	events []event
}

func newServices(home string, spec spec) *services { return &services{home: home, spec: spec} }

func (s *services) start(senders, rateOfEach, consumers int) error {
	s.spec.Rate = rateOfEach
	for range consumers {
		if err := s.add(&s.consumers, consumerRole); err != nil {
			return err
		}
	}
	for range senders {
		if err := s.add(&s.senders, senderRole); err != nil {
			return err
		}
	}
	return nil
}

func (s *services) add(group *[]*child.Process, r role) error {
	s.started++
	spec := s.spec
	spec.Name = fmt.Sprint("p", s.started)
	process, err := r.Start(filepath.Join(s.home, spec.Name), spec, func(e event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(s.events, e)
	})
	if err != nil {
		return err
	}
	*group = append(*group, process)
	return nil
}

// killAndRestart replaces one process. Of every three kills, two hit a sender and one a consumer.
func (s *services) killAndRestart(killsSoFar int, random *rand.Rand) error {
	group, r := &s.senders, senderRole
	if killsSoFar%3 == 2 {
		group, r = &s.consumers, consumerRole
	}
	i := random.IntN(len(*group))
	victim := (*group)[i]
	*group = slices.Delete(*group, i, i+1)
	return errors.Join(victim.Kill(), s.add(group, r))
}

// stopSending ends the senders in good order, and starts one that only answers checks.
func (s *services) stopSending() error {
	senders := s.senders
	s.spec.Rate = 0
	errs := []error{s.add(&s.senders, senderRole)}
	for _, sender := range senders {
		sender.AskToStop()
	}
	for _, sender := range senders {
		errs = append(errs, sender.Stop())
	}
	return errors.Join(errs...)
}

// killAll returns an error for each process that had failed by itself.
func (s *services) killAll() error {
	var errs []error
	for _, process := range slices.Concat(s.senders, s.consumers) {
		errs = append(errs, process.Kill())
	}
	s.senders = nil
	s.consumers = nil
	return errors.Join(errs...)
}

// output returns the end of what the senders have logged.
func (s *services) output() string {
	var text strings.Builder
	for _, sender := range s.senders {
		text.WriteString(sender.Output())
	}
	return text.String()
}
