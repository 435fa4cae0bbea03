package dlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

const redriveHelp = `Deliver dead letters again, to their own group only, with the same ids and with all their attempts.

It leaves out a letter that has been redriven, from whichever host. So it may be repeated after an error or Ctrl-C.
A message that fails again becomes a new dead letter, which the next redrive sends.
On RocketMQ 5.x, first stop the group's orderly members. Otherwise the broker makes a dead letter of the message again.`

const redriveExamples = `  rocketmq dlq redrive billing --since 2h --dry-run
  rocketmq dlq redrive billing --id 7F0000010F2C18B4AAC2
  rocketmq dlq redrive billing --all`

// An outcome is what "dlq redrive --json" prints. It counts messages: two letters of one message are sent once.
type outcome struct {
	Group    string `json:"group"`
	Planned  int    `json:"planned"`
	Redriven int64  `json:"redriven"`
	// LeftOut have been redriven before.
	LeftOut int  `json:"left_out"`
	DryRun  bool `json:"dry_run"`
}

// A redriveCommand is one run of "dlq redrive".
type redriveCommand struct {
	app        *cli.App
	consent    *cli.Consent
	flags      selectionFlags
	all, again bool
}

func newRedrive(app *cli.App) *cobra.Command {
	c := &redriveCommand{app: app}
	cmd := &cobra.Command{
		Use: "redrive GROUP", Short: "Deliver dead letters again", Long: redriveHelp, Example: redriveExamples,
		Args: cli.Args("GROUP"), ValidArgsFunction: app.Complete(cli.Groups),
	}
	c.flags.add(cmd.Flags())
	cmd.Flags().BoolVar(&c.all, "all", false, "all the group's dead letters")
	cmd.Flags().BoolVar(&c.again, "again", false, "also those that have been redriven before")
	c.consent = app.Consent(cmd)
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		if c.all != c.flags.isEmpty() {
			return cli.Usagef("give either --all, or some of --id, --since and --until")
		}
		s, err := c.flags.selection(client, args[0])
		if err != nil {
			return err
		}
		return c.run(ctx, s)
	})
	return cmd
}

func (c *redriveCommand) run(ctx context.Context, s selection) error {
	found, err := s.survey(ctx, c.app)
	if err != nil {
		return err
	}
	planned, leftOut := c.plan(found)
	o := outcome{Group: s.group, Planned: len(planned), LeftOut: leftOut, DryRun: c.consent.DryRun}
	incomplete := found.err
	if unknownErr := found.redrives.err(); unknownErr != nil && !c.again {
		incomplete = errors.Join(incomplete, unknownErr, errors.New("those letters were left out; --again sends them all the same"))
	}
	if o.LeftOut > 0 {
		c.app.Notef("Left out: %s redriven before. --again sends those too.", output.Count(o.LeftOut, "message"))
	}
	if o.Planned == 0 {
		c.print(o)
		return cli.Partial(incomplete)
	}

	c.app.Notef("Group %s gets %s again.", s.group, output.Count(o.Planned, "message"))
	goOn, err := c.consent.Ask(ctx, "Redrive %s?", output.Count(o.Planned, "message"))
	if err != nil {
		return err
	}
	if goOn {
		o.Redriven, err = c.send(ctx, s, found, planned)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil && o.Redriven == 0 {
		return cli.Failure(cli.Distinct(incomplete, err))
	}
	c.print(o)
	return cli.Partial(cli.Distinct(incomplete, err))
}

// plan returns the letters to send, which is the newest of each message, and how many messages need no redrive.
func (c *redriveCommand) plan(found *survey) (planned map[place]bool, leftOut int) {
	newest := map[idOn]place{}
	for p, l := range found.letters {
		key := idOn{p.broker, l.id}
		if other, isKnown := newest[key]; !isKnown || p.logOffset > other.logOffset {
			newest[key] = p
		}
	}
	planned = map[place]bool{}
	for key, p := range newest {
		switch state := found.redrives.stateOf(p, key.id); {
		case c.again || state == notRedriven:
			planned[p] = true
		case state == redriven:
			leftOut++
		}
	}
	return planned, leftOut
}

// send redrives one letter at a time, so that each broker's keep their order. After an error that is not the letter's own,
// it leaves that broker's other letters alone. They would only fail too.
func (c *redriveCommand) send(ctx context.Context, s selection, found *survey, planned map[place]bool) (sent int64, _ error) {
	progress := c.app.Progress("redrove", "message", int64(len(planned)))
	defer progress.Stop()
	var errs []error
	failedBrokers := map[string]bool{}
	readErr := found.each(ctx, s, func(m *rocketmq.Received) bool {
		if !planned[placeOf(m)] || failedBrokers[m.Queue.Broker] {
			return true
		}
		err := s.client.Redrive(ctx, s.group, m)
		if err == nil || errors.Is(err, rocketmq.ErrNotDurable) {
			progress.Add(1)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("redrive %s on %s: %w", m.ID, m.Queue.Broker, err))
			failedBrokers[m.Queue.Broker] = !errors.Is(err, rocketmq.ErrInvalid) && !errors.Is(err, rocketmq.ErrTooLarge)
		}
		return true
	})
	err := errors.Join(append(errs, readErr)...)
	if err == nil && progress.Done() < int64(len(planned)) {
		err = errors.New("some letters have expired since they were counted")
	}
	return progress.Done(), err
}

func (c *redriveCommand) print(o outcome) {
	switch {
	case c.app.JSON:
		c.app.Out.JSON(o)
	case o.Planned == 0:
		c.app.Out.Printf("There is nothing to redrive.\n")
	case !o.DryRun:
		c.app.Out.Printf("Redrove %s of %s.\n", output.Int(o.Redriven), output.Count(o.Planned, "message"))
	}
}
