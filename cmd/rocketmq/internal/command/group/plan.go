package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// A plan moves a group in one topic. It is what "group reset --json" and "group skip --json" print.
type plan struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	Moves []move `json:"queues"`
	// Skipped are the messages that the group will now never get, and Repeated those that it gets again.
	Skipped  int64  `json:"skipped"`
	Repeated int64  `json:"repeated"`
	DryRun   bool   `json:"dry_run"`
	UndoFile string `json:"undo_file,omitempty"`
}

type move struct {
	queueName
	// From is -1 if the group has stored no offset.
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// newPlan takes the group's offsets now, and those that it is to have.
func newPlan(group, topic string, from, to map[rocketmq.Queue]int64) *plan {
	p := &plan{Group: group, Topic: topic}
	for q, offset := range to {
		m := move{queueName: queueName(q), From: -1, To: offset}
		if committed, found := from[q]; found && committed >= 0 {
			m.From = committed
			p.Skipped += max(m.To-m.From, 0)
			p.Repeated += max(m.From-m.To, 0)
		}
		p.Moves = append(p.Moves, m)
	}
	slices.SortFunc(p.Moves, func(a, b move) int { return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID)) })
	return p
}

func (p *plan) targets() map[rocketmq.Queue]int64 {
	offsets := map[rocketmq.Queue]int64{}
	for _, m := range p.Moves {
		offsets[m.queue()] = m.To
	}
	return offsets
}

func (p *plan) origins() map[rocketmq.Queue]int64 {
	offsets := map[rocketmq.Queue]int64{}
	for _, m := range p.Moves {
		if m.From >= 0 {
			offsets[m.queue()] = m.From
		}
	}
	return offsets
}

// show prints the plan beside the question, on standard error.
func (p *plan) show(app *cli.App) {
	out := app.Err
	table := out.Table("QUEUE", "FROM", "TO", "CHANGE")
	for _, m := range p.Moves {
		table.Row(m.short(), offsetCell(m.From), output.Int(m.To), m.changeText())
	}
	table.Print()
	out.Printf("On %s, group %s skips %s and repeats %s.\n",
		p.Topic, p.Group, output.Count(p.Skipped, "message"), output.Count(p.Repeated, "message"))
	if len(p.origins()) == 0 {
		out.Printf("The group has no offset on this topic yet.\n")
	}
}

func (m move) changeText() string {
	switch {
	case m.From < 0 || m.From == m.To:
		return ""
	case m.To > m.From:
		return "skips " + output.Int(m.To-m.From)
	default:
		return "repeats " + output.Int(m.From-m.To)
	}
}

// A mover changes the offsets, and returns those that the moved queues had.
type mover func() (previous map[rocketmq.Queue]int64, err error)

// carryOut saves the old offsets in a new undo file, and moves the group. It returns with the plan's UndoFile set.
//
// The file is written first, so it is there whatever becomes of the process. A running group goes on meanwhile, so the
// file is written again with the offsets that the group had when it was moved.
//
// --undo takes the newest file. So a file that has nothing to put back, or may have nothing, must not hide the one before it.
func (p *plan) carryOut(undo undoFolder, apply mover) error {
	saved := p.origins()
	path := undo.newPath()
	if err := undo.write(path, saved); err != nil {
		return errors.Join(err, errNothingChanged)
	}
	previous, err := apply()
	maps.Copy(saved, previous)
	switch {
	case len(previous) == 0 && isRefusal(err):
		return errors.Join(err, os.Remove(path), errNothingChanged)
	case len(previous) == 0 && err != nil:
		err = errors.Join(err, os.Rename(path, path+asideSuffix))
		return cli.Partial(errors.Join(err, fmt.Errorf("some queues may have moved; to put them back, give --undo-file %s", path+asideSuffix)))
	case err != nil:
		err = cli.Partial(errors.Join(err, fmt.Errorf("some queues may have moved; their old offsets are in %s", path)))
	case len(saved) == 0 || maps.Equal(saved, p.targets()):
		return os.Remove(path)
	}
	p.UndoFile = path
	return errors.Join(err, undo.write(path, saved))
}

// dropPassed takes out the queues that the plan does not set back, and on which the group is now beyond the target.
// It returns how many those are.
func (p *plan) dropPassed(now map[rocketmq.Queue]int64) int {
	planned := len(p.Moves)
	p.Moves = slices.DeleteFunc(p.Moves, func(m move) bool { return m.From >= 0 && m.From <= m.To && m.To < now[m.queue()] })
	return planned - len(p.Moves)
}

// isRefusal reports whether err comes from a check that is made before anything changes.
func isRefusal(err error) bool {
	return errors.Is(err, rocketmq.ErrUnsupported) || errors.Is(err, rocketmq.ErrInvalid) || errors.Is(err, rocketmq.ErrDenied)
}

// committedOffsets fails if a broker is down, because a plan for only some queues would mislead.
func committedOffsets(ctx context.Context, app *cli.App, client *admin.Client, group string) (map[rocketmq.Queue]int64, error) {
	lags, err := client.Lag(ctx, group)
	if err != nil {
		return nil, err
	}
	offsets := map[rocketmq.Queue]int64{}
	for _, lag := range lags {
		if lag.Committed >= 0 {
			offsets[lag.Queue] = max(lag.Committed, lag.Start) // what has expired is neither skipped nor repeated
		}
	}
	if len(lags) > 0 {
		return offsets, nil
	}
	info, err := client.DescribeGroup(ctx, group)
	if info.Broadcast {
		return nil, errBroadcasts(group)
	}
	return offsets, app.ExplainGroup(ctx, group, err)
}

func errBroadcasts(group string) error {
	return fmt.Errorf("group %q broadcasts, so each member keeps its own offsets, and they cannot be moved from here", group)
}
