// Package scripts runs the rocketmq command as a user would, from the testscript files in cmd/rocketmq/testdata/scripts.
// The same files run on the mock and on real RocketMQ, with and without access control.
//
// A real cluster is shared, so a script uses only the new names that it is given, and skips what needs the mock.
// It waits with "eventually" or "await", and never sleeps.
//
// # Variables
//
//	ROCKETMQ_URL       the cluster, with the operator's credentials if it is secured
//	NAMESRV            its name servers
//	TOPIC, TOPIC2      new names, which no broker knows
//	GROUP, GROUP2      the same
//	BROKER, BROKERS    the first master's name, and the number of masters: 2, or 1 on a secured cluster
//	NARROW_URL         on a secured cluster, an account that has no right to these names
//
// The conditions are [mock], [v5], [old] and [secured]. A secured cluster also demands TLS.
//
// # Running the command
//
//	exec rocketmq ARGS           testscript's own; it must succeed
//	status N ARGS                runs rocketmq, which must exit with N
//	eventually REGEXP ARGS       runs rocketmq until its standard output matches
//	repeat-until FILE RE ARGS    runs rocketmq until a file matches
//	head N ARGS                  runs rocketmq, and closes its output after N lines; it must succeed
//	start NAME ARGS              starts rocketmq, with its output in the files NAME.out and NAME.err
//	feed NAME LINE...            writes lines to its standard input
//	interrupt NAME               sends it Ctrl-C
//	finish NAME N                waits for it to exit with N, and makes its output stdout and stderr
//	json FILE                    checks that a file, such as stdout, is one or more JSON values
//	capture VAR REGEXP           sets a variable to the first group of a match in stdout
//	unquote-go FILE              replaces escapes such as \x1b in a file by their bytes
//
// To answer a question, put testscript's "ttyin -stdin FILE" before "exec".
//
// # Setting the scene
//
//	newtopic TOPIC QUEUES        creates a topic with so many queues on each broker
//	fill TOPIC N                 stores N messages in its queues in turn; their bodies count up from 0
//	member NAME [FLAGS]          starts a consumer; see below
//	leave NAME                   closes it
//	await calls N                waits for N handler calls, of all members together
//	await divided NAME...        waits until these members have shared out $TOPIC
//	await caught-up              waits until $GROUP has committed all of $TOPIC
//	await dead-letters N         waits until $GROUP has N dead letters
//	await stored TOPIC N         waits until a topic has N messages, and prints their bodies by queue and offset
//	await file FILE REGEXP       waits until a file matches
//	handled                      prints the body of each handler call so far
//
// A member reads $TOPIC from its start, in $GROUP. Its flags are -group G, -topic T, -tag TAG, -orderly, -broadcast,
// -pop, -trace, -attempts N, -fail REGEXP and -hang REGEXP. The last two choose messages by their body.
//
// # On the mock only
//
//	broker break I               master I stays in the routes, and drops every request
//	broker mend I                ends that
//	broker stop I                stops it, and it leaves the routes
//	broker start I               starts it again
//	advance DURATION             moves the cluster's clock
package scripts

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/suite/programs"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// A Cluster is what the scripts run on.
type Cluster struct {
	// Harness returns the harness of one script.
	Harness func(testing.TB) *harness.Harness
	// Identity is what a secured cluster demands, and nil for any other. The harness is then from [operating.Secured].
	Identity *operating.Identity
	Mock, V5 bool
	// Old says that it is a 5.x cluster before 5.5.1, whose access control guards fewer requests.
	Old bool
}

// Shared returns a Cluster on which all scripts use h's servers. id is nil unless they are secured.
func Shared(h *harness.Harness, id *operating.Identity) Cluster {
	return Cluster{Harness: h.For, Identity: id, V5: h.V5, Old: h.IsOld5x("5.5.1")}
}

// A Command is a script's command. The usage of [testscript.Params.Cmds] applies.
type Command = func(ts *testscript.TestScript, neg bool, args []string)

// commandDir returns the folder of the command's source.
func commandDir() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..", "..", "cmd", "rocketmq")
}

// Executable builds the command, and returns its path.
func Executable(t *testing.T) string { return programs.Executable(t, commandDir()) }

// Run runs each script as a parallel subtest of t.
func Run(t *testing.T, c Cluster) {
	executable := Executable(t)
	commands := processCommands()
	maps.Copy(commands, sceneCommands())
	testscript.Run(t, testscript.Params{
		Dir:                filepath.Join(commandDir(), "testdata", "scripts"),
		Cmds:               commands,
		RequireUniqueNames: true,
		Setup:              func(env *testscript.Env) error { return c.setUp(env, executable) },
		Condition:          c.condition,
	})
}

func (c Cluster) condition(name string) (bool, error) {
	holds, known := map[string]bool{"mock": c.Mock, "v5": c.V5, "old": c.Old, "secured": c.Identity != nil}[name]
	if !known {
		return false, fmt.Errorf("unknown condition %q", name)
	}
	return holds, nil
}

// A script is the state of one running script.
type script struct {
	h          *harness.Harness
	executable string
	variables  []string // the names of the environment variables that it began with
	processes  map[string]*process
	members    map[string]member
	mend       map[int]func() // by broker
}

type scriptKey struct{}

func scriptOf(ts *testscript.TestScript) *script { return ts.Value(scriptKey{}).(*script) }

// HarnessOf returns the harness of a running script.
func HarnessOf(ts *testscript.TestScript) *harness.Harness { return scriptOf(ts).h }

func (c Cluster) setUp(env *testscript.Env, executable string) error {
	h := c.Harness(env.T().(testing.TB))
	nameServers := strings.Join(h.NameServers, ";")
	env.Setenv("PATH", filepath.Dir(executable)+string(os.PathListSeparator)+env.Getenv("PATH"))
	env.Setenv("HOME", env.WorkDir)
	env.Setenv("TZ", "UTC")
	env.Setenv("NAMESRV", nameServers)
	env.Setenv("ROCKETMQ_URL", "rocketmq://"+nameServers)
	env.Setenv("TOPIC", h.Topic)
	env.Setenv("TOPIC2", testenv.Name("topic"))
	env.Setenv("GROUP", h.Group)
	env.Setenv("GROUP2", testenv.Name("group"))
	env.Setenv("BROKER", h.Brokers[0].Name)
	env.Setenv("BROKERS", strconv.Itoa(len(h.Brokers)))

	if h.Mock == nil { // a real broker that many tests share can take longer than the default
		env.Setenv("ROCKETMQ_TIMEOUT", h.Config.RequestTimeout.String())
	}

	s := &script{h: h, executable: executable, processes: map[string]*process{}, members: map[string]member{}, mend: map[int]func(){}}
	for _, setting := range env.Vars {
		name, _, _ := strings.Cut(setting, "=")
		s.variables = append(s.variables, name)
	}
	env.Values[scriptKey{}] = s
	if c.Identity == nil {
		return nil
	}

	pem := filepath.Join(env.WorkDir, "identity.pem")
	url := func(keys rocketmq.Credentials) string {
		return fmt.Sprintf("rocketmqs://%s:%s@%s?ca=%[4]s&cert=%[4]s&key=%[4]s", keys.AccessKey, keys.SecretKey, nameServers, pem)
	}
	env.Setenv("ROCKETMQ_URL", url(operating.Root))
	env.Setenv("NARROW_URL", url(operating.Narrow))
	return os.WriteFile(pem, []byte(c.Identity.CertPEM+c.Identity.KeyPEM), 0o600)
}

// command makes a Command that cannot be negated, and that takes at least so many arguments.
func command(leastArgs int, run func(s *script, ts *testscript.TestScript, args []string)) Command {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if neg || len(args) < leastArgs {
			ts.Fatalf("this command takes %d or more arguments, and no !", leastArgs)
		}
		run(scriptOf(ts), ts, args)
	}
}

func number(ts *testscript.TestScript, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}
