package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/message"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

const skipHelp = `Move a group past the one message that holds up a queue.

It shows that message and asks. The message stays in its topic, but the group does not get it again.
Later messages of the queue that were handled meanwhile come again. "rocketmq group reset GROUP TOPIC --undo" goes back.

Without --queue it takes the queue that a member of this library reports as stuck, if there is exactly one.

The group may be running, unless the topic is static. On a broker without useServerSideResetOffset, such as 4.9 or 5.1,
a running owner of the queue must use this library.`

// maxShownBytes is how much of a message the question shows.
const maxShownBytes = 400

// A skipCommand is one run of "group skip".
type skipCommand struct {
	app    *cli.App
	client *admin.Client
	group  string
	// topic and queue are empty unless they were given.
	topic, queue string
}

func newSkip(app *cli.App) *cobra.Command {
	c := &skipCommand{app: app}
	cmd := &cobra.Command{
		Use: "skip GROUP [TOPIC]", Short: "Pass one stuck message", Long: skipHelp,
		Args: cli.Args("GROUP", "[TOPIC]"), ValidArgsFunction: app.Complete(cli.Groups, cli.Topics),
	}
	cmd.Flags().StringVar(&c.queue, "queue", "", "the `queue`, such as broker-a/3")
	consent := app.Consent(cmd)
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		c.client = client
		c.group = args[0]
		if len(args) > 1 {
			c.topic = args[1]
		}
		return c.run(ctx, consent)
	})
	return cmd
}

func (c *skipCommand) run(ctx context.Context, consent *cli.Consent) error {
	q, err := c.findQueue(ctx)
	if err != nil {
		return err
	}
	if err := checkFollowed(q); err != nil {
		return err
	}
	offset := headOf(q)
	c.showMessage(ctx, q, offset)
	folder, err := newUndoFolder(c.app, c.group, q.Queue.Topic)
	if err != nil {
		return err
	}

	p := newPlan(c.group, q.Queue.Topic, map[rocketmq.Queue]int64{q.Queue: offset}, map[rocketmq.Queue]int64{q.Queue: offset + 1})
	p.DryRun = consent.DryRun
	p.show(c.app)
	goOn, err := consent.Ask(ctx, "Skip this message in group %s?", c.group)
	if goOn && !consent.Yes {
		err = c.checkStillAt(ctx, q.Queue, offset)
	}
	if goOn && err == nil {
		err = p.carryOut(folder, func() (map[rocketmq.Queue]int64, error) { return c.client.SetOffsets(ctx, c.group, p.targets()) })
	}
	return finish(c.app, p, err)
}

// headOf returns the offset of the oldest message that the group has not finished. An owner knows it before it commits it.
func headOf(q admin.GroupQueue) int64 {
	head := max(q.Committed, q.Start)
	for _, o := range q.Owners {
		head = max(head, o.Offset)
	}
	return head
}

// checkFollowed fails while an owner is still stuck before an earlier skip. Another skip would then pass the next message.
func checkFollowed(q admin.GroupQueue) error {
	for _, o := range q.Owners {
		if o.Stuck != "" && o.Offset < q.Committed {
			return fmt.Errorf("the queue was moved to offset %d already, and member %s has yet to follow; look again in 10 s", q.Committed, o.ID)
		}
	}
	return nil
}

func isStuck(q admin.GroupQueue) bool {
	return slices.ContainsFunc(q.Owners, func(o admin.Owner) bool { return o.Stuck != "" && o.Attempt > 0 })
}

// findQueue needs only the chosen queue's broker, so it goes on while another is down.
func (c *skipCommand) findQueue(ctx context.Context) (admin.GroupQueue, error) {
	info, describeErr := c.client.DescribeGroup(ctx, c.group)
	if describeErr != nil && len(info.Queues) == 0 {
		return admin.GroupQueue{}, c.app.ExplainGroup(ctx, c.group, describeErr)
	}
	if info.Broadcast {
		return admin.GroupQueue{}, errBroadcasts(c.group)
	}
	q, err := c.choose(info.Queues)
	if err != nil {
		return q, errors.Join(err, describeErr)
	}
	c.app.Report(describeErr)
	return q, nil
}

func (c *skipCommand) choose(all []admin.GroupQueue) (none admin.GroupQueue, _ error) {
	var topics, names []string
	var named, waiting, stuck []admin.GroupQueue
	for _, q := range all {
		topics = append(topics, q.Queue.Topic)
		if c.topic != "" && q.Queue.Topic != c.topic {
			continue
		}
		name := queueName(q.Queue).short()
		names = append(names, name)
		if c.queue != "" && name != strings.TrimSpace(c.queue) {
			continue
		}
		named = append(named, q)
		if headOf(q) < q.End && !q.Popped {
			waiting = append(waiting, q)
		}
		if headOf(q) < q.End && isStuck(q) {
			stuck = append(stuck, q)
		}
	}

	switch {
	case len(names) == 0 && c.topic != "":
		return none, fmt.Errorf("group %q does not read topic %q%s", c.group, c.topic, cli.DidYouMean(c.topic, topics))
	case len(named) == 0 && c.queue != "":
		return none, fmt.Errorf("group %q has no queue %q%s", c.group, c.queue, cli.DidYouMean(c.queue, names))
	case len(stuck) == 1:
		return stuck[0], nil
	case len(waiting) == 1 && c.queue != "":
		return waiting[0], nil
	case len(waiting) == 0 && slices.ContainsFunc(named, func(q admin.GroupQueue) bool { return q.Popped }):
		return none, fmt.Errorf("group %q pops, so no message holds up a queue", c.group)
	case len(waiting) == 0:
		return none, fmt.Errorf("no message waits there for group %q", c.group)
	case len(stuck) > 1:
		return none, cli.Usagef("%s are stuck, so name one: %s", output.Count(len(stuck), "queue"), choices(stuck))
	default:
		return none, cli.Usagef("no member reports a stuck message, so name a queue: %s", choices(waiting))
	}
}

// choices returns the arguments that name the queues whose messages have waited longest.
func choices(queues []admin.GroupQueue) string {
	const most = 5
	slices.SortStableFunc(queues, func(a, b admin.GroupQueue) int { return a.OldestAt.Compare(b.OldestAt) })
	var texts []string
	for _, q := range queues[:min(len(queues), most)] {
		texts = append(texts, shellWord(q.Queue.Topic)+" --queue "+queueName(q.Queue).short())
	}
	if len(queues) > most {
		texts = append(texts, "...")
	}
	return strings.Join(texts, ", or ")
}

// showMessage does not fail the command, because a message that cannot be read is one that must be skipped.
func (c *skipCommand) showMessage(ctx context.Context, q admin.GroupQueue, offset int64) {
	msgs, _, err := c.client.Read(ctx, q.Queue, rocketmq.AtOffset(offset), 1)
	switch {
	case len(msgs) == 1 && msgs[0].Offset == offset:
		c.app.Notef("%s", output.Cut(message.Line(msgs[0]), maxShownBytes))
	case err != nil:
		c.app.Notef("The message at %s cannot be shown: %v", message.Place(q.Queue, offset), err)
	}
	for _, o := range q.Owners {
		if o.Stuck != "" {
			c.app.Notef("Member %s is stuck%s: %s", o.ID, owner(o).attemptText(), o.Stuck)
		}
	}
}

// checkStillAt follows the question. If the queue has moved on meanwhile, the plan would set it back.
func (c *skipCommand) checkStillAt(ctx context.Context, queue rocketmq.Queue, offset int64) error {
	info, err := c.client.DescribeGroup(ctx, c.group)
	i := slices.IndexFunc(info.Queues, func(q admin.GroupQueue) bool { return q.Queue == queue })
	switch {
	case i < 0:
		return errors.Join(err, fmt.Errorf("queue %s cannot be seen any more", queueName(queue).short()), errNothingChanged)
	case headOf(info.Queues[i]) != offset:
		return fmt.Errorf("the queue has moved on to offset %d meanwhile, so %w", headOf(info.Queues[i]), errNothingChanged)
	}
	return nil
}
