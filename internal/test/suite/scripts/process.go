package scripts

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// processCommands are the commands that run rocketmq and look at its output.
func processCommands() map[string]Command {
	return map[string]Command{
		"status":       command(1, (*script).status),
		"eventually":   command(2, (*script).eventually),
		"repeat-until": command(3, (*script).repeatUntil),
		"head":         command(2, (*script).head),
		"start":        command(2, (*script).start),
		"feed":         command(2, (*script).feed),
		"interrupt":    command(1, (*script).interrupt),
		"finish":       command(2, (*script).finish),
		"json":         command(1, (*script).checkJSON),
		"capture":      command(2, (*script).capture),
		"unquote-go":   command(1, (*script).unquote),
	}
}

func (s *script) status(ts *testscript.TestScript, args []string) {
	requireStatus(ts, ts.Exec(s.executable, args[1:]...), number(ts, args[0]))
}

func requireStatus(ts *testscript.TestScript, err error, want int) {
	got := 0
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("the exit status is %d, and not %d", got, want)
	}
}

func pattern(ts *testscript.TestScript, text string) *regexp.Regexp {
	re, err := regexp.Compile("(?m)" + text)
	ts.Check(err)
	return re
}

// poll is [testenv.Await] that fails the script, so that the script's log is shown.
func poll(ts *testscript.TestScript, what string, cond func() bool) {
	deadline := time.Now().Add(testenv.Patience / 3)
	for pause := 5 * time.Millisecond; !cond(); pause = min(2*pause, 500*time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

func (s *script) eventually(ts *testscript.TestScript, args []string) {
	want := pattern(ts, args[0])
	poll(ts, args[0], func() bool {
		_ = ts.Exec(s.executable, args[1:]...) // only the output counts
		return want.MatchString(ts.ReadFile("stdout"))
	})
}

func (s *script) repeatUntil(ts *testscript.TestScript, args []string) {
	want := pattern(ts, args[1])
	poll(ts, args[1], func() bool {
		ts.Check(ts.Exec(s.executable, args[2:]...))
		return want.MatchString(ts.ReadFile(args[0]))
	})
}

// command prepares a rocketmq with the script's folder and variables.
func (s *script) command(ts *testscript.TestScript, args []string) *exec.Cmd {
	cmd := exec.CommandContext(testenv.Context(s.h.T), s.executable, args...)
	cmd.Dir = ts.MkAbs(".")
	for _, variable := range s.variables {
		cmd.Env = append(cmd.Env, variable+"="+ts.Getenv(variable))
	}
	return cmd
}

func (s *script) head(ts *testscript.TestScript, args []string) {
	cmd := s.command(ts, args[1:])
	cmd.Stderr = ts.Stderr()
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	lines := bufio.NewScanner(stdout)
	for left := number(ts, args[0]); left > 0 && lines.Scan(); left-- {
		fmt.Fprintln(ts.Stdout(), lines.Text())
	}
	ts.Check(errors.Join(stdout.Close(), cmd.Wait()))
}

// A process is a rocketmq that runs beside the script.
type process struct {
	cmd   *exec.Cmd
	stdin io.Writer
}

func (s *script) start(ts *testscript.TestScript, args []string) {
	name := args[0]
	create := func(suffix string) *os.File {
		file, err := os.Create(ts.MkAbs(name + suffix))
		ts.Check(err)
		ts.Defer(func() { file.Close() })
		return file
	}
	cmd := s.command(ts, args[1:])
	cmd.Stdout = create(".out")
	cmd.Stderr = create(".err")
	stdin, err := cmd.StdinPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Defer(func() { // both fail if the script has waited for it
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	s.processes[name] = &process{cmd, stdin}
}

func (s *script) process(ts *testscript.TestScript, name string) *process {
	if s.processes[name] == nil {
		ts.Fatalf("%s was not started", name)
	}
	return s.processes[name]
}

func (s *script) feed(ts *testscript.TestScript, args []string) {
	_, err := fmt.Fprintln(s.process(ts, args[0]).stdin, strings.Join(args[1:], "\n"))
	ts.Check(err)
}

func (s *script) interrupt(ts *testscript.TestScript, args []string) {
	ts.Check(s.process(ts, args[0]).cmd.Process.Signal(os.Interrupt))
}

func (s *script) finish(ts *testscript.TestScript, args []string) {
	err := s.process(ts, args[0]).cmd.Wait()
	fmt.Fprint(ts.Stdout(), ts.ReadFile(args[0]+".out"))
	fmt.Fprint(ts.Stderr(), ts.ReadFile(args[0]+".err"))
	requireStatus(ts, err, number(ts, args[1]))
}

func (s *script) checkJSON(ts *testscript.TestScript, args []string) {
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(args[0])))
	var value json.RawMessage
	err := decoder.Decode(&value)
	ts.Check(err)
	for err == nil {
		err = decoder.Decode(&value)
	}
	if !errors.Is(err, io.EOF) {
		ts.Check(err)
	}
}

func (s *script) capture(ts *testscript.TestScript, args []string) {
	match := pattern(ts, args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if len(match) < 2 {
		ts.Fatalf("no match for a group of %s in stdout", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func (s *script) unquote(ts *testscript.TestScript, args []string) {
	escapes := strings.NewReplacer("\n", `\n`, `"`, `\"`)
	text, err := strconv.Unquote(`"` + escapes.Replace(ts.ReadFile(args[0])) + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
