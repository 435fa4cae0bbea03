package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

const resetHelp = `Move a group's offsets in every queue of a topic. The group must keep its offsets on the brokers.

It shows the plan and asks. It saves the old offsets in a file on this host, and --undo puts back those of the last reset or skip.
In --to, a duration such as 2h means that long ago.

The group may be running, unless the topic is static. On a broker without useServerSideResetOffset, such as 4.9 or 5.1,
first stop the members that pop, and Java's pull consumers. On such a broker, a running push consumer of Java or of another
library can move to a time, to earliest or to latest. It cannot move to an offset, so stop it before --undo.`

const resetExamples = `  rocketmq group reset billing orders --to 2h --dry-run
  rocketmq group reset billing orders --to "2026-12-27 10:00"
  rocketmq group reset billing orders --undo`

// A resetCommand is one run of "group reset".
type resetCommand struct {
	app          *cli.App
	client       *admin.Client
	consent      *cli.Consent
	group, topic string

	to       string
	undo     bool
	undoFile string
	newTopic bool
}

func newReset(app *cli.App) *cobra.Command {
	c := &resetCommand{app: app}
	cmd := &cobra.Command{
		Use: "reset GROUP TOPIC", Short: "Move a group to an earlier or later place in a topic", Long: resetHelp, Example: resetExamples,
		Args: cli.Args("GROUP", "TOPIC"), ValidArgsFunction: app.Complete(cli.Groups, cli.Topics),
	}
	cmd.Flags().StringVar(&c.to, "to", "", "the `place`: earliest, latest, offset:N, or a time such as "+when.Forms)
	cmd.Flags().BoolVar(&c.undo, "undo", false, "put back the offsets from before the last reset or skip")
	cmd.Flags().StringVar(&c.undoFile, "undo-file", "", "put back the offsets that are saved in this `file`")
	cmd.Flags().BoolVar(&c.newTopic, "new-topic", false, "allow a topic that the group has not read yet")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("to", cobra.FixedCompletions([]string{"earliest", "latest"}, cobra.ShellCompDirectiveNoFileComp)))
	c.consent = app.Consent(cmd)
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		c.client = client
		c.group = args[0]
		c.topic = args[1]
		isUndo := c.undo || c.undoFile != ""
		if isUndo == (c.to != "") {
			return cli.Usagef("give either --to or --undo")
		}
		folder, err := newUndoFolder(app, c.group, c.topic)
		if err != nil {
			return err
		}
		if isUndo {
			return c.putBack(ctx, folder)
		}
		return c.reset(ctx, folder)
	})
	return cmd
}

func parsePlace(text string, now time.Time) (rocketmq.Position, error) {
	number, isOffset := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "offset:")
	if !isOffset {
		position, err := when.Position(text, now)
		return position, cli.Usage(err)
	}
	offset, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	if err != nil || offset < 0 {
		return rocketmq.Position{}, cli.Usagef("--to is %q, and an offset must be a whole number from 0 on", text)
	}
	return rocketmq.AtOffset(offset), nil
}

func (c *resetCommand) reset(ctx context.Context, folder undoFolder) error {
	plannedAt := time.Now()
	to, err := parsePlace(c.to, plannedAt)
	if err != nil {
		return err
	}
	if t, isTime := to.Time(); isTime && t.After(plannedAt) { // a mistyped date or zone would skip every message
		return cli.Usagef("--to is %s, which is in the future; to skip all that waits, give --to latest", when.Format(t))
	}
	committed, err := committedOffsets(ctx, c.app, c.client, c.group)
	if err != nil {
		return errors.Join(err, errNothingChanged)
	}
	targets, err := c.client.PlanReset(ctx, c.group, c.topic, to)
	if err != nil {
		return errors.Join(c.app.ExplainTopic(ctx, c.topic, err), errNothingChanged)
	}

	p := newPlan(c.group, c.topic, committed, targets)
	if topics := topicsOf(committed); len(topics) > 0 && !slices.Contains(topics, c.topic) && !c.newTopic {
		// Offsets on a wrong topic would count as the group's lag from then on.
		return fmt.Errorf("group %q has read %s, but not topic %q; if it is going to, give --new-topic", c.group, strings.Join(topics, ", "), c.topic)
	}
	if t, isTime := to.Time(); isTime {
		c.app.Notef("The group goes on with the first messages that were stored at %s or later.", when.Format(t))
	}
	goOn, err := c.ask(ctx, p, "Reset group %s?")
	if goOn {
		err = p.carryOut(folder, func() (map[rocketmq.Queue]int64, error) { return c.apply(ctx, p, to, plannedAt) })
	}
	return finish(c.app, p, err)
}

// topicsOf returns the sorted topics of the queues, without a retry topic if that is the only one.
func topicsOf(offsets map[rocketmq.Queue]int64) (topics []string) {
	for q := range offsets {
		topics = append(topics, q.Topic)
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)
	if len(topics) == 1 && isRetryTopic(topics[0]) {
		return nil
	}
	return topics
}

// apply sets the offsets of the plan, and not those of the position now. Messages that came during the question are kept.
func (c *resetCommand) apply(ctx context.Context, p *plan, to rocketmq.Position, plannedAt time.Time) (map[rocketmq.Queue]int64, error) {
	previous, err := c.client.SetOffsets(ctx, c.group, p.targets())
	if len(previous) > 0 || !errors.Is(err, rocketmq.ErrUnsupported) {
		return previous, err
	}
	if to == rocketmq.Latest() {
		to = rocketmq.AtTime(plannedAt)
	}
	previous, err = c.client.Reset(ctx, c.group, c.topic, to)
	if err == nil {
		c.app.Notef("The brokers chose the offsets themselves, because some members cannot take an exact one. " +
			"They may be earlier than the plan's. A Java member needs 10 s to move.")
	}
	return previous, err
}

// putBack saves its own file aside, so it may be repeated.
func (c *resetCommand) putBack(ctx context.Context, folder undoFolder) error {
	committed, err := committedOffsets(ctx, c.app, c.client, c.group)
	if err != nil {
		return errors.Join(err, errNothingChanged)
	}
	if _, err := c.client.Queues(ctx, c.topic); err != nil {
		return c.app.ExplainTopic(ctx, c.topic, err)
	}
	saved, err := folder.read(c.undoFile)
	if err != nil {
		return err
	}
	c.app.Notef("These offsets were saved at %s.", when.Format(saved.SavedAt))
	p := newPlan(c.group, c.topic, committed, saved.offsets())
	goOn, err := c.ask(ctx, p, "Put back the offsets of group %s?")
	if !goOn {
		return finish(c.app, p, err)
	}
	p.UndoFile = folder.newPath() + asideSuffix
	if err := folder.write(p.UndoFile, p.origins()); err != nil {
		return errors.Join(err, errNothingChanged)
	}
	_, err = c.client.SetOffsets(ctx, c.group, p.targets())
	return finish(c.app, p, err)
}

// ask may shorten the plan, because a running group goes on during the question.
func (c *resetCommand) ask(ctx context.Context, p *plan, question string) (bool, error) {
	p.DryRun = c.consent.DryRun
	p.show(c.app)
	goOn, err := c.consent.Ask(ctx, question, c.group)
	if !goOn || c.consent.Yes {
		return goOn, err
	}
	committed, err := committedOffsets(ctx, c.app, c.client, c.group)
	if err != nil {
		return false, errors.Join(err, errNothingChanged)
	}
	passed := p.dropPassed(committed)
	if len(p.Moves) == 0 {
		return false, fmt.Errorf("the group has passed these offsets meanwhile, so %w", errNothingChanged)
	}
	if passed > 0 {
		c.app.Notef("The group has passed the plan's offset on %s meanwhile, and stays where it is there.", output.Count(passed, "queue"))
	}
	return true, nil
}

// finish prints the outcome of a plan that has ended in err.
func finish(app *cli.App, p *plan, err error) error {
	switch {
	case err != nil:
		return err
	case app.JSON:
		app.Out.JSON(p)
	case p.DryRun:
	case p.UndoFile == "":
		app.Out.Printf("Moved group %s.\n", p.Group)
	case strings.HasSuffix(p.UndoFile, asideSuffix):
		app.Out.Printf("Moved group %s. To take this back, give --undo-file %s\n", p.Group, p.UndoFile)
	default:
		app.Out.Printf("Moved group %s. The old offsets are in %s.\n", p.Group, p.UndoFile)
		app.Out.Printf("To put them back: rocketmq group reset %s %s --undo\n", shellWord(p.Group), shellWord(p.Topic))
	}
	return nil
}

// shellWord quotes the one character that a valid name can have, and that a shell acts on.
func shellWord(name string) string {
	if strings.Contains(name, "|") {
		return `"` + name + `"`
	}
	return name
}
