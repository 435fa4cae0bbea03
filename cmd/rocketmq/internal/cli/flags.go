package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/suggest"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

// DurationVar adds a flag that takes a duration as people type it, such as 2d.
func DurationVar(flags *pflag.FlagSet, d *time.Duration, name string, byDefault time.Duration, usage string) {
	*d = byDefault
	flags.Var((*duration)(d), name, usage)
}

type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // help shows no default for this
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	parsed, err := when.ParseDuration(text)
	*d = duration(parsed)
	return err
}

// Args checks a command's arguments against their names, such as "TOPIC" and "[BODY]". Brackets mark an optional one.
func Args(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return Usagef("unexpected argument %q", args[len(names)])
		}
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return Usagef("%s is missing", names[len(args)])
		}
		return nil
	}
}

// Noun returns a command that only holds other commands. Alone it prints its help, and an unknown verb is an error.
func Noun(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: NoVerb, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(verbs...)
	return cmd
}

// NoVerb is the Args of a command that holds other commands. An argument is then a mistyped verb.
func NoVerb(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var verbs []string
	for _, verb := range cmd.Commands() {
		if !verb.Hidden {
			verbs = append(verbs, verb.Name())
		}
	}
	return Usagef("unknown command %q%s", args[0], DidYouMean(args[0], verbs))
}

// DidYouMean returns the end of an error's text that suggests the nearest of names, or "" if none is near.
func DidYouMean(typed string, names []string) string {
	nearest := suggest.Nearest(typed, names)
	if nearest == "" {
		return ""
	}
	return `; did you mean "` + output.Escape(nearest) + `"?`
}
