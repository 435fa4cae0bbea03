package fetch

// senders are the goroutines that make a Fetcher's pulls while several are under way. They stay from one pull to the
// next, because a new goroutine would have to grow its stack each time. Only the Fetcher's goroutine calls the methods.
type senders struct {
	pulls chan func() // nil while there is no goroutine
	count int
}

// run has a goroutine call send. underWay counts the pulls that have not been answered, this one too.
func (s *senders) run(underWay int, send func()) {
	if s.pulls == nil {
		s.pulls = make(chan func(), maxPullsInFlight)
	}
	if s.count < underWay {
		s.count++
		go sendAll(s.pulls)
	}
	s.pulls <- send
}

func sendAll(pulls <-chan func()) {
	for send := range pulls {
		send()
	}
}

// stop ends the goroutines. No pull may be under way.
func (s *senders) stop() {
	if s.pulls != nil {
		close(s.pulls)
		*s = senders{}
	}
}
