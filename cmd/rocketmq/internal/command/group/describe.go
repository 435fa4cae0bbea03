package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// A description is what "group describe --json" prints.
type description struct {
	Group     string       `json:"group"`
	Broadcast bool         `json:"broadcast"`
	Settings  []settings   `json:"settings"`
	Members   []member     `json:"members"`
	Queues    []ownedQueue `json:"queues"`
}

type settings struct {
	Broker       string `json:"broker"`
	CanConsume   bool   `json:"can_consume"`
	CanBroadcast bool   `json:"can_broadcast"`
	RetryQueues  int    `json:"retry_queues"`
	MaxRetries   int    `json:"max_retries"`
}

type member struct {
	ID            string         `json:"id"`
	Address       string         `json:"address"`
	Language      string         `json:"language"`
	Mode          admin.Mode     `json:"mode,omitempty"`
	Orderly       bool           `json:"orderly"`
	Subscriptions []subscription `json:"subscriptions"`
	// Fault is what the member says of its health. Error says why it did not answer.
	Fault string `json:"fault,omitempty"`
	Error string `json:"error,omitempty"`
}

type subscription struct {
	Topic      string `json:"topic"`
	FilterType string `json:"filter_type"`
	Filter     string `json:"filter"`
}

type ownedQueue struct {
	queueLag
	Owners []owner `json:"owners"`
	Popped bool    `json:"popped"`
}

type owner struct {
	ID      string `json:"id"`
	Offset  int64  `json:"offset"`
	Attempt int    `json:"attempt,omitempty"`
	Stuck   string `json:"stuck,omitempty"`
}

func newDescribe(app *cli.App) *cobra.Command {
	return &cobra.Command{
		Use: "describe GROUP", Aliases: []string{"info"}, Short: "Show a group's members, each queue's owner, and why a queue is stuck",
		Args: cli.Args("GROUP"), ValidArgsFunction: app.Complete(cli.Groups),
		RunE: app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
			info, err := client.DescribeGroup(ctx, args[0])
			if err != nil && len(info.Settings)+len(info.Members)+len(info.Queues) == 0 {
				return app.ExplainGroup(ctx, args[0], err)
			}
			d := newDescription(args[0], info, time.Now())
			if app.JSON {
				app.Out.JSON(d)
			} else {
				d.print(app.Out)
			}
			return cli.Partial(errors.Join(err, silentMembers(info)))
		}),
	}
}

// silentMembers returns an error for each member whose queues are unknown.
func silentMembers(info admin.GroupInfo) (err error) {
	for _, m := range info.Members {
		if m.Err != nil {
			err = errors.Join(err, fmt.Errorf("member %s did not answer: %w", m.ID, m.Err))
		}
	}
	return err
}

func newDescription(group string, info admin.GroupInfo, now time.Time) description {
	d := description{Group: group, Broadcast: info.Broadcast, Settings: []settings{}, Members: []member{}, Queues: []ownedQueue{}}
	for _, s := range info.Settings {
		d.Settings = append(d.Settings, settings(s))
	}
	for _, m := range info.Members {
		d.Members = append(d.Members, newMember(m))
	}
	for _, q := range info.Queues {
		owned := ownedQueue{queueLag: newQueueLag(q.QueueLag, now), Owners: []owner{}, Popped: q.Popped}
		for _, o := range q.Owners {
			owned.Owners = append(owned.Owners, owner(o))
		}
		d.Queues = append(d.Queues, owned)
	}
	return d
}

func newMember(info admin.MemberInfo) member {
	m := member{
		ID: info.ID, Address: info.Addr, Language: info.Language, Mode: info.Mode, Orderly: info.Orderly,
		Subscriptions: []subscription{}, Fault: info.Fault,
	}
	if info.Err != nil {
		m.Error = info.Err.Error()
	}
	for _, s := range info.Subscriptions {
		m.Subscriptions = append(m.Subscriptions, subscription{Topic: s.Topic, FilterType: s.Filter.Type(), Filter: s.Filter.Expression()})
	}
	return m
}

func (d description) print(out *output.Printer) {
	out.Printf("Group %s has %s online.\n", d.Group, output.Count(len(d.Members), "member"))
	if d.Broadcast {
		out.Printf("It broadcasts, so each member keeps its own offsets.\n")
	}
	if len(d.Members) > 0 {
		out.Printf("\n")
		d.printMembers(out)
	}
	if len(d.Queues) > 0 {
		out.Printf("\n")
		d.printQueues(out)
	}
	for _, problem := range d.problems() {
		out.Printf("\n%s\n", problem)
	}
}

func (d description) printMembers(out *output.Printer) {
	table := out.Table("MEMBER", "ADDRESS", "LANGUAGE", "MODE", "SUBSCRIPTIONS")
	for _, m := range d.Members {
		mode := string(m.Mode)
		if m.Orderly {
			mode += ", orderly"
		}
		table.Row(m.ID, m.Address, m.Language, mode, m.subscriptionsText())
	}
	table.Print()
}

func (m member) subscriptionsText() string {
	var texts []string
	for _, s := range m.Subscriptions {
		if s.Filter == (rocketmq.Filter{}).Expression() {
			texts = append(texts, s.Topic)
		} else {
			texts = append(texts, s.Topic+" ("+s.Filter+")")
		}
	}
	return strings.Join(texts, ", ")
}

func (d description) printQueues(out *output.Printer) {
	if d.Broadcast {
		table := out.Table("TOPIC", "QUEUE", "MEMBER", "OFFSET")
		for _, q := range d.Queues {
			for _, o := range q.Owners {
				table.Row(q.Topic, q.short(), o.ID, offsetCell(o.Offset))
			}
		}
		table.Print()
		return
	}
	table := out.Table(slices.Concat(queueHeadings(), []string{"OWNER"})...)
	for _, q := range d.Queues {
		table.Row(append(q.cells(), q.ownersText())...)
	}
	table.Print()
}

func (q ownedQueue) ownersText() string {
	if q.Popped && len(q.Owners) == 0 {
		return "any (POP)"
	}
	var ids []string
	for _, o := range q.Owners {
		ids = append(ids, o.ID)
	}
	return strings.Join(ids, ", ")
}

// problems returns a sentence for each thing that keeps the group from reading.
func (d description) problems() (sentences []string) {
	for _, s := range d.Settings {
		if !s.CanConsume {
			sentences = append(sentences, fmt.Sprintf("Broker %s has consumeEnable=false for this group.", s.Broker))
		}
		if d.Broadcast && !s.CanBroadcast {
			sentences = append(sentences, fmt.Sprintf("Broker %s has consumeBroadcastEnable=false for this group.", s.Broker))
		}
	}
	for _, m := range d.Members {
		if m.Fault != "" {
			sentences = append(sentences, fmt.Sprintf("Member %s is not healthy: %s", m.ID, m.Fault))
		}
	}
	for _, q := range d.Queues {
		for _, o := range q.Owners {
			if o.Stuck != "" {
				sentences = append(sentences, fmt.Sprintf("Queue %s of %s is stuck at offset %d%s: %s", q.short(), q.Topic, o.Offset, o.attemptText(), o.Stuck))
			}
		}
	}
	return sentences
}

func (o owner) attemptText() string {
	if o.Attempt == 0 {
		return ""
	}
	return fmt.Sprintf(", in attempt %d", o.Attempt)
}
