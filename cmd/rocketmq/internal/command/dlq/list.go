package dlq

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/message"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

const listHelp = `List a group's dead letters, by broker and then oldest first.

A letter is listed until the broker's retention ends, also after a redrive. It has a reason if a member of this library gave up on it.
The table cuts long reasons and bodies. With --json, each letter is one whole line, in the form that tail prints.`

// These are how much of a reason and of a body the table shows.
const (
	maxReasonBytes = 80
	maxBodyBytes   = 40
)

// rowsPerTable bounds the rows that wait in memory to be put in columns.
const rowsPerTable = 1000

// A listed letter is one line of "dlq list --json". Its stored_at is when it became a dead letter.
type listed struct {
	message.Record
	Reason   string `json:"reason"`
	Redriven state  `json:"redriven"`
}

func newList(app *cli.App) *cobra.Command {
	var flags selectionFlags
	cmd := &cobra.Command{
		Use: "list GROUP", Aliases: []string{"ls"}, Short: "List a group's dead letters, with their reasons", Long: listHelp,
		Args: cli.Args("GROUP"), ValidArgsFunction: app.Complete(cli.Groups),
	}
	flags.add(cmd.Flags())
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		s, err := flags.selection(client, args[0])
		if err != nil {
			return err
		}
		found, err := s.survey(ctx, app)
		if err != nil {
			return err
		}
		if len(found.letters) == 0 {
			app.Notef("Group %s has no such dead letter.", s.group)
			return nil
		}
		err = printLetters(ctx, app, s, found)
		return errors.Join(ctx.Err(), cli.Partial(cli.Distinct(found.err, err, found.redrives.err())))
	})
	return cmd
}

func printLetters(ctx context.Context, app *cli.App, s selection, found *survey) error {
	table := app.Out.Table("DIED", "ID", "TOPIC", "ATTEMPTS", "REDRIVEN", "REASON", "BODY")
	rows := 0
	err := found.each(ctx, s, func(m *rocketmq.Received) bool {
		state := found.redrives.stateOf(placeOf(m), m.ID)
		if app.JSON {
			app.Out.JSONLine(listed{Record: message.NewRecord(m), Reason: m.DeadLetterReason(), Redriven: state})
			return app.Out.Err() == nil
		}
		attempts := max(m.Attempt-1, 1) // a dead letter's Attempt is the one that was not made
		body := string(m.Body[:min(len(m.Body), 2*maxBodyBytes)])
		table.Row(when.Format(m.StoredAt), m.ID, m.Topic, output.Int(attempts), string(state),
			output.Cut(m.DeadLetterReason(), maxReasonBytes), output.Cut(body, maxBodyBytes))
		rows++
		if rows%rowsPerTable == 0 {
			table.Print()
			table = app.Out.Table()
		}
		return app.Out.Err() == nil
	})
	if !app.JSON {
		table.Print()
	}
	return err
}

// each reads the surveyed letters again, and calls f until it returns false. It leaves out those that have come since.
func (found *survey) each(ctx context.Context, s selection, f func(*rocketmq.Received) bool) error {
	var errs []error
	for m, err := range s.letters(ctx) {
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if _, isSurveyed := found.letters[placeOf(m)]; isSurveyed && !f(m) {
			break
		}
	}
	return cli.Distinct(errs...)
}
