package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

const rootHelp = `Send and read messages, and look after the topics, groups and brokers of a RocketMQ cluster.

The cluster comes from the first of these that is given: --url or -n, then ROCKETMQ_URL, then NAMESRV_ADDR.
Keep secrets off the command line: put them in ROCKETMQ_URL, or in ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY.

Exit status: 0 done, 1 failed, 2 wrong command line, 3 done in part, 4 a check found a problem, 130 interrupted.`

// Main runs the command that the process's arguments name, and returns the exit status.
func Main(commands ...func(*App) *cobra.Command) int {
	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not end the process in the middle of a change
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once

	silenceCompletion()
	app := newApp()
	root := app.newRoot()
	for _, newCommand := range commands {
		root.AddCommand(newCommand(app))
	}
	cmd, err := root.ExecuteContextC(ctx)
	app.close()
	if err != nil && ctx.Err() != nil {
		app.reportInterrupt(err)
		return statusInterrupted
	}
	return app.finish(cmd, err)
}

func (a *App) newRoot() *cobra.Command {
	root := Noun("rocketmq", "Work with a RocketMQ cluster")
	root.Long = rootHelp
	root.SilenceErrors = true
	root.SilenceUsage = true
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), refuseEmptyFlags(cmd)) // cobra would check the first two later
		a.began = err == nil
		return err
	}
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	a.connection.addFlags(root.PersistentFlags())
	root.PersistentFlags().BoolVar(&a.JSON, "json", false, "print JSON, for scripts")
	return root
}

// refuseEmptyFlags catches a script's variable that is not set. Its flag would otherwise count as not given, and so
// --id "$ID" could choose everything, or -n "$ADDR" another cluster.
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		isEmpty := flag.Value.Type() == "string" && flag.Value.String() == ""
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			isEmpty = len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), "")
		}
		if isEmpty {
			err = errors.Join(err, fmt.Errorf("--%s is empty", flag.Name))
		}
	})
	return err
}

// finish reports how a command ended, and returns the exit status.
func (a *App) finish(cmd *cobra.Command, err error) int {
	if !errors.Is(err, a.Out.Err()) {
		err = errors.Join(err, a.Out.Err())
	}
	err = without(err, output.ErrClosedPipe)
	if err == nil {
		return statusOK
	}
	a.Report(err)
	if !a.began {
		a.Notef("Run '%s --help' for usage.", cmd.CommandPath())
		return statusUsage
	}
	return statusOf(err)
}

func (a *App) reportInterrupt(err error) {
	a.Report(without(err, context.Canceled))
	if a.progress == nil {
		a.Notef("rocketmq: interrupted")
		return
	}
	a.Notef("rocketmq: interrupted: %s", a.progress)
}

// Report prints an error on standard error, with a line for each error that it joins. It is for a command that goes
// on after the error. Nil prints nothing.
func (a *App) Report(err error) {
	if err == nil {
		return
	}
	for line := range strings.Lines(redact(err.Error(), os.Args)) {
		line = strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "rocketmq: ", "") // the library's errors have it too
		a.Notef("rocketmq: %s", line)
	}
}

// silenceCompletion drops what cobra writes to standard error during a completion, because that quotes the command
// line as it is. Shells do not show it anyway.
func silenceCompletion() {
	if len(os.Args) < 2 || !strings.HasPrefix(os.Args[1], cobra.ShellCompRequestCmd) {
		return
	}
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		os.Stderr = null
	}
}

// without returns err without those of its joined errors that match unwanted.
func without(err, unwanted error) error {
	if !errors.Is(err, unwanted) {
		return err
	}
	switch err := err.(type) { //nolint:errorlint // it takes off one layer at a time
	case *statusError:
		return withStatus(without(err.error, unwanted), err.status)
	case interface{ Unwrap() []error }:
		var rest []error
		for _, part := range err.Unwrap() {
			rest = append(rest, without(part, unwanted))
		}
		return errors.Join(rest...)
	}
	return nil
}
