package dlq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

// selectionFlags are the flags that choose dead letters, as they were typed.
type selectionFlags struct {
	ids          []string
	since, until string
}

func (f *selectionFlags) add(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.ids, "id", nil, "only the letters with this `id`; may be repeated")
	flags.StringVar(&f.since, "since", "", "only those that became dead letters at this `time` or later: "+when.Forms+"; a duration means that long ago")
	flags.StringVar(&f.until, "until", "", "only those that became dead letters before this `time`")
}

func (f *selectionFlags) isEmpty() bool { return len(f.ids) == 0 && f.since == "" && f.until == "" }

// A selection is some of a group's dead letters.
type selection struct {
	client       *admin.Client
	group        string
	ids          map[string]bool // in upper case; empty for any
	since, until time.Time       // zero for an open end
}

func (f *selectionFlags) selection(client *admin.Client, group string) (s selection, err error) {
	s = selection{client: client, group: group, ids: map[string]bool{}}
	for _, id := range f.ids {
		s.ids[strings.ToUpper(strings.TrimSpace(id))] = true
	}
	now := time.Now()
	if f.since != "" {
		s.since, err = when.Past(f.since, now)
	}
	if f.until != "" && err == nil {
		s.until, err = when.Past(f.until, now)
	}
	if err == nil && !s.until.IsZero() && !s.since.Before(s.until) {
		err = fmt.Errorf("--since is %s, which is not before --until, %s", when.Format(s.since), when.Format(s.until))
	}
	return s, cli.Usage(err)
}

// letters yields the selected letters, and each error on the way.
func (s selection) letters(ctx context.Context) iter.Seq2[*rocketmq.Received, error] {
	return func(yield func(*rocketmq.Received, error) bool) {
		for m, err := range s.client.DeadLetters(ctx, s.group, s.since) {
			isWanted := err != nil || s.has(m)
			if isWanted && !yield(m, err) || ctx.Err() != nil {
				return
			}
		}
	}
}

func (s selection) has(m *rocketmq.Received) bool {
	isInTime := s.until.IsZero() || m.StoredAt.Before(s.until)
	return isInTime && (len(s.ids) == 0 || s.ids[strings.ToUpper(m.ID)])
}

// A survey is what is known of the selected letters. It keeps no body, so the letters are read again to use them.
type survey struct {
	letters  map[place]letter
	redrives *redrives
	// err says what could not be read.
	err error
}

// A place names one dead letter. An id does not, because a message that is redriven can become a dead letter again.
type place struct {
	broker    string
	logOffset int64
}

func placeOf(m *rocketmq.Received) place { return place{m.Queue.Broker, m.LogOffset} }

type letter struct {
	id       string
	storedAt time.Time
}

// survey fails only if it has found no letter, or if one that was named is missing.
func (s selection) survey(ctx context.Context, app *cli.App) (*survey, error) {
	found := &survey{letters: map[place]letter{}}
	progress := app.Progress("found", "dead letter", 0)
	var errs []error
	for m, err := range s.letters(ctx) {
		if err != nil {
			errs = append(errs, err)
			continue
		}
		found.letters[placeOf(m)] = letter{id: strings.Clone(m.ID), storedAt: m.StoredAt}
		progress.Add(1)
	}
	progress.Stop()
	found.err = cli.Distinct(errs...)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if len(found.letters) == 0 {
		if err := s.explainNone(ctx, app, found.err); err != nil {
			return nil, err
		}
	}
	if err := s.checkIDs(found); err != nil {
		return nil, errors.Join(err, found.err)
	}
	found.redrives = findRedrives(ctx, s.client, s.group, found.letters)
	return found, ctx.Err()
}

// explainNone returns nil if the group truly has no such letter. A mistyped group has none either.
func (s selection) explainNone(ctx context.Context, app *cli.App, readErr error) error {
	if readErr != nil {
		return readErr
	}
	_, err := s.client.DescribeGroup(ctx, s.group)
	return app.ExplainGroup(ctx, s.group, err)
}

func (s selection) checkIDs(found *survey) (err error) {
	seen := map[string]bool{}
	for _, l := range found.letters {
		seen[strings.ToUpper(l.id)] = true
	}
	for id := range s.ids {
		if !seen[id] {
			err = errors.Join(err, fmt.Errorf("group %q has no dead letter with the id %q", s.group, id))
		}
	}
	return err
}
