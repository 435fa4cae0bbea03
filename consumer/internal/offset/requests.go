package offset

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
)

// parallelRequests bounds the offset requests that one piece of work has under way at one destination.
const parallelRequests = 32

// askEach calls ask with the index of each queue, and returns the errors in the queues' order. Each destination is
// served apart from the others, so a silent one delays only its own queues.
//
// Once a request has timed out, the queues that still wait for its destination get that error without being asked for.
// So the work goes on for as long as answers come, and silence ends it after one timeout.
func askEach(queues []rocketmq.Queue, destination func(rocketmq.Queue) string, ask func(i int) error) []error {
	byDestination := map[string][]int{}
	for i, q := range queues {
		name := destination(q)
		byDestination[name] = append(byDestination[name], i)
	}
	errs := make([]error, len(queues))
	var destinations sync.WaitGroup
	for _, indexes := range byDestination {
		destinations.Go(func() { askUntilSilent(indexes, errs, ask) })
	}
	destinations.Wait()
	return errs
}

func askUntilSilent(indexes []int, errs []error, ask func(i int) error) {
	requests, answering := errgroup.WithContext(context.Background())
	requests.SetLimit(parallelRequests)
	for _, i := range indexes {
		requests.Go(func() error {
			errs[i] = context.Cause(answering)
			if errs[i] == nil {
				errs[i] = ask(i)
			}
			if errors.Is(errs[i], context.DeadlineExceeded) {
				return errs[i]
			}
			return nil
		})
	}
	_ = requests.Wait() // errs has that error too
}
