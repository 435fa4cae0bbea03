// Package cli is what every command shares: the connection, the streams, questions, progress and the exit status.
//
// A command is a function from an [App] to a cobra command, and is listed in main. It prints only through the App,
// and returns an error in place of printing it.
package cli

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// closePatience bounds the closing of a client, so that a silent broker does not hold up the end of the process.
const closePatience = time.Second

// An App is one run of the program. Only its printers are safe for concurrent use.
type App struct {
	In io.Reader
	// Out is for the answer. Err is for all else, so that the answer can go into a pipe.
	Out, Err *output.Printer
	// JSON is the flag --json.
	JSON bool

	connection connection
	admin      *admin.Client
	progress   *Progress // the latest one
	began      bool      // the command line was accepted, and the command has begun
}

func newApp() *App {
	return &App{In: os.Stdin, Out: output.NewPrinter(os.Stdout), Err: output.NewPrinter(os.Stderr)}
}

// Config returns the cluster that the flags or the environment name.
func (a *App) Config() (rocketmq.Config, error) { return a.connection.config(os.Getenv) }

// Admin returns the run's admin client. The App closes it.
func (a *App) Admin() (*admin.Client, error) {
	if a.admin != nil {
		return a.admin, nil
	}
	cfg, err := a.Config()
	if err != nil {
		return nil, err
	}
	a.admin, err = admin.New(cfg)
	return a.admin, err
}

// WithAdmin makes a cobra RunE of a function that needs the admin client. Ctrl-C ends ctx.
func (a *App) WithAdmin(run func(ctx context.Context, client *admin.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := a.Admin()
		if err != nil {
			return err
		}
		return run(cmd.Context(), client, args)
	}
}

// Notef prints one line on standard error. It is for a warning or a hint, and does not change the exit status.
func (a *App) Notef(format string, args ...any) { a.Err.Printf(format+"\n", args...) }

func (a *App) close() {
	if a.progress != nil {
		a.progress.Stop()
	}
	if a.admin != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closePatience)
		defer cancel()
		_ = a.admin.Close(ctx) // an admin client has nothing to lose
	}
}
