package cli

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const parallelCalls = 16

// Each calls f for several items at once. It returns every result in the order of items, also one that came with an
// error, and the errors as [Distinct] does.
func Each[In, Out any](items []In, f func(In) (Out, error)) ([]Out, error) {
	results, errs := make([]Out, len(items)), make([]error, len(items))
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for i, item := range items {
		calls.Go(func() error {
			results[i], errs[i] = f(item)
			return nil
		})
	}
	_ = calls.Wait() // no call returns an error
	return results, Distinct(errs...)
}

// Distinct is errors.Join that keeps one error of each text, so that a broker that is down is named once.
func Distinct(errs ...error) error {
	var kept []error
	seen := map[string]bool{}
	var add func(errs []error)
	add = func(errs []error) {
		for _, err := range errs {
			if parts := joined(err); parts != nil {
				add(parts)
			} else if err != nil && !seen[err.Error()] {
				seen[err.Error()] = true
				kept = append(kept, err)
			}
		}
	}
	add(errs)
	return errors.Join(kept...)
}

// joined returns the parts of an error that only joins others, as errors.Join and package admin do, and nil for any
// other error. One from fmt.Errorf with several %w also has parts, but it has words of its own.
func joined(err error) []error {
	list, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return nil
	}
	var texts []string
	for _, part := range list.Unwrap() {
		if !slices.Contains(texts, part.Error()) {
			texts = append(texts, part.Error())
		}
	}
	text := err.Error()
	if text == strings.Join(texts, "; ") || text == errors.Join(list.Unwrap()...).Error() {
		return list.Unwrap()
	}
	return nil
}
