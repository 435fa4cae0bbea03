// Package send has the command that sends messages.
package send

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/message"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
	"github.com/rocketmq/rocketmq/producer"
)

const help = `Send BODY, or the whole of --file, as one message. With neither, send each line of standard input as a message.

With --json, each line is a message in the form that "tail --json" prints, such as {"tag":"paid","body":"hello"}.
Lines with the same sharding key keep their order. The command stops at a bad line or a failure, and says what was sent.`

const examples = `  rocketmq send orders '{"id":1}' --tag paid --key order-1 --property region=eu
  rocketmq send orders --file photo.jpg
  rocketmq send orders < lines.txt
  rocketmq tail orders --no-follow --json | rocketmq send orders-copy --json`

// closePatience bounds the closing of the producer. By then every send has its result, and only the trace may wait.
const closePatience = 5 * time.Second

// A command is one run of send.
type command struct {
	app          *cli.App
	template     template
	file         string
	create, each bool
}

// New returns the command "send".
func New(app *cli.App) *cobra.Command {
	c := &command{app: app}
	cmd := &cobra.Command{
		Use: "send TOPIC [BODY]", Short: "Send one message, or one for each line of input", Long: help, Example: examples,
		Args:              cli.Args("TOPIC", "[BODY]"),
		ValidArgsFunction: app.Complete(cli.Topics),
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0], args[1:]) },
	}
	c.template.addFlags(cmd)
	cmd.Flags().StringVarP(&c.file, "file", "f", "", "send this whole `file` as one message; - is standard input")
	cmd.Flags().BoolVar(&c.create, "create", false, "create the topic if it does not exist")
	cmd.Flags().BoolVar(&c.each, "each", false, "print the id and place of each line's message, and no total")
	cobra.CheckErr(cmd.MarkFlagFilename("file"))
	return cmd
}

// run takes the BODY argument as a list, which is empty if there is none.
func (c *command) run(cmd *cobra.Command, topic string, body []string) error {
	ctx, hasFile := cmd.Context(), cmd.Flags().Changed("file")
	if hasFile && len(body) > 0 {
		return cli.Usagef("give BODY or --file, and not both")
	}
	if err := c.template.parse(topic, time.Now()); err != nil {
		return cli.Usage(err)
	}
	cfg, err := c.app.Config()
	if err != nil {
		return err
	}
	checker, err := newChecker(cfg)
	if err != nil {
		return err
	}
	defer closeProducer(checker.producer)
	if err := checker.check(ctx, c.template.apply(&rocketmq.Message{Body: []byte("x")})); err != nil {
		return cli.Usage(err)
	}
	p, err := producer.New(cfg, producer.Options{})
	if err != nil {
		return err
	}
	defer closeProducer(p)
	var content []byte
	if hasFile { // first, so that --create makes no topic for a file that is missing
		if content, err = c.readFile(ctx); err != nil {
			return err
		}
	}
	if err := c.requireTopic(ctx, topic); err != nil {
		return err
	}

	switch {
	case len(body) > 0:
		return c.sendOne(ctx, p, []byte(body[0]))
	case hasFile:
		return c.sendOne(ctx, p, content)
	}
	if c.app.InIsTerminal() {
		c.app.Notef("Type one message on each line. End with Ctrl-D.")
	}
	s := stream{app: c.app, producer: p, checker: checker, template: &c.template, each: c.each}
	return s.run(ctx)
}

func closeProducer(p *producer.Producer) {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	_ = p.Close(ctx)
}

// requireTopic keeps a broker from creating a topic whose name is mistyped.
func (c *command) requireTopic(ctx context.Context, topic string) error {
	client, err := c.app.Admin()
	if err != nil {
		return err
	}
	_, err = client.Queues(ctx, topic)
	if !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return err
	}
	if !c.create {
		return errors.Join(c.app.ExplainTopic(ctx, topic, err), errors.New("to create it, give --create"))
	}
	return client.CreateTopic(ctx, topic, admin.TopicOptions{})
}

func (c *command) readFile(ctx context.Context) ([]byte, error) {
	type outcome struct {
		content []byte
		err     error
	}
	// A read of a pipe cannot be cancelled. After Ctrl-C this goroutine ends with the process.
	done := make(chan outcome, 1)
	go func() {
		content, err := readBody(c.file, c.app.In)
		done <- outcome{content, err}
	}()
	select {
	case read := <-done:
		return read.content, errors.Join(read.err, ctx.Err())
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func readBody(path string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, maxBodyBytes+1))
	if len(content) > maxBodyBytes {
		return nil, fmt.Errorf("--file %s is larger than a message may be, which is %d MiB", path, maxBodyBytes>>20)
	}
	return content, err
}

func (c *command) sendOne(ctx context.Context, p *producer.Producer, body []byte) error {
	msg := c.template.apply(&rocketmq.Message{Body: body})
	progress := c.app.Count("sent", "message", 1)
	result, err := p.Send(context.WithoutCancel(ctx), msg) // Ctrl-C waits for the outcome, so that it is known
	if err != nil {
		return c.template.explain(err)
	}
	progress.Add(1)
	printResult(c.app, 0, msg, result)
	return nil
}

// A sent message is the JSON form of a result. A delayed message has no offset yet.
type sent struct {
	Line         int64     `json:"line,omitempty"`
	ID           string    `json:"id"`
	Topic        string    `json:"topic"`
	Broker       string    `json:"broker"`
	Queue        int       `json:"queue"`
	Offset       *int64    `json:"offset,omitempty"`
	DeliverAt    time.Time `json:"deliver_at,omitzero"`
	DelayLevel   int       `json:"delay_level,omitempty"`
	RecallHandle string    `json:"recall_handle,omitempty"`
}

func printResult(app *cli.App, line int64, msg *rocketmq.Message, result producer.Result) {
	s := sent{
		Line: line, ID: result.ID, Topic: msg.Topic, Broker: result.Queue.Broker, Queue: result.Queue.ID,
		DeliverAt: msg.DeliverAt.Truncate(time.Millisecond), DelayLevel: msg.DelayLevel, RecallHandle: result.RecallHandle(),
	}
	var where string
	switch {
	case !msg.DeliverAt.IsZero():
		where = "for delivery at " + when.Format(msg.DeliverAt)
	case msg.DelayLevel > 0:
		where = fmt.Sprintf("with delay level %d", msg.DelayLevel)
	default:
		s.Offset = &result.Offset
		where = "at " + message.Place(result.Queue, result.Offset)
	}
	if app.JSON {
		app.Out.JSONLine(s)
		return
	}
	app.Out.Printf("Sent %s to %s %s\n", s.ID, s.Topic, where)
}
