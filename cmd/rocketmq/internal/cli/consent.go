package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// A Consent holds the flags --yes and --dry-run of a command that destroys something.
type Consent struct {
	Yes, DryRun bool
	app         *App
}

// Consent adds the flags --yes and --dry-run to cmd.
func (a *App) Consent(cmd *cobra.Command) *Consent {
	c := &Consent{app: a}
	cmd.Flags().BoolVarP(&c.Yes, "yes", "y", false, "do not ask first")
	cmd.Flags().BoolVar(&c.DryRun, "dry-run", false, "show what would happen, and change nothing")
	return c
}

// Ask reports whether the command may go on. Call it after showing the plan. With --dry-run it returns false and no
// error. It returns an error if the answer is not yes, or if there is neither a terminal nor --yes.
func (c *Consent) Ask(ctx context.Context, format string, args ...any) (bool, error) {
	switch {
	case c.DryRun:
		c.app.Notef("This is a dry run. Nothing was changed.")
		return false, nil
	case c.Yes:
		return true, nil
	case !c.app.InIsTerminal():
		return false, Usagef("nothing was changed, because there is no terminal to ask on: give --yes to go on, or --dry-run to see the plan")
	}
	c.app.Err.Printf("%s [y/N] ", fmt.Sprintf(format, args...))

	// A read of a terminal cannot be cancelled. After Ctrl-C this goroutine ends with the process.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.app.In).ReadString('\n') // the end of the input means no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		c.app.Notef("\nNothing was changed.")
		return false, ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return false, errors.New("nothing was changed, because the answer was not yes")
		}
		return true, nil
	}
}

// InIsTerminal reports whether standard input is a terminal.
func (a *App) InIsTerminal() bool {
	file, isFile := a.In.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}
