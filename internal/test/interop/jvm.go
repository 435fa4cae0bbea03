package interop

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// logConfig keeps the logs short: warnings and errors, on standard error.
const logConfig = `<configuration>
  <appender name="err" class="%s.ConsoleAppender">
    <target>System.err</target>
    <encoder><pattern>%%d{HH:mm:ss.SSS} %%p %%c - %%m%%n</pattern></encoder>
  </appender>
  <logger name="RocketmqTransaction" level="ERROR"/>
  <root level="WARN"><appender-ref ref="err"/></root>
</configuration>`

// newHome makes a temporary folder that serves a JVM as its RocketMQ home and as the user's.
func newHome() (string, error) {
	home, err := os.MkdirTemp("", "rocketmq-")
	if err != nil {
		return "", err
	}
	plain := fmt.Sprintf(logConfig, "ch.qos.logback.core")
	return home, writeFiles(filepath.Join(home, "conf"), map[string]string{
		"logback_namesrv.xml": plain,
		"logback_broker.xml":  plain,
		"logback_tools.xml":   plain,
		"rmq.logback.xml":     fmt.Sprintf(logConfig, "org.apache.rocketmq.logging.ch.qos.logback.core"),
	})
}

// jvmProfile trades peak speed for a quick start and little CPU, unless it is for a benchmark.
func jvmProfile(benchmark bool) []string {
	if benchmark {
		return []string{"-Xms512m", "-Xmx512m"}
	}
	return []string{"-Xms64m", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-XX:ActiveProcessorCount=2", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"}
}

// java prepares a JVM that keeps all its files under home.
func (in installation) java(home string, flags []string, mainClass string, args ...string) *exec.Cmd {
	cmd := exec.Command("java", slices.Concat([]string{
		"-XX:+DisplayVMOutputToStderr",
		"--add-exports=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		"-javaagent:" + in.program,
		"-cp", in.classpath(),
		"-Dfile.encoding=UTF-8",
		"-Duser.home=" + home,
		"-Djava.io.tmpdir=" + home,
		"-Drocketmq.home.dir=" + home,
		"-Drocketmq.client.logLevel=WARN",
		"-Dlogback.configurationFile=" + filepath.Join(home, "conf", "logback_tools.xml"),
		"-Drmq.logback.configurationFile=" + filepath.Join(home, "conf", "rmq.logback.xml"),
		// gRPC's native sockets would escape the agent, which keeps listeners on loopback.
		"-Dio.grpc.netty.shaded.io.netty.transport.noNative=true",
	}, flags, []string{mainClass}, args)...)
	cmd.Dir = home
	cmd.Env = append(os.Environ(), "ROCKETMQ_HOME="+home, "RMQ_PROXY_HOME="+home)
	return cmd
}

// process is a running JVM. It halts when its standard input ends, so it cannot outlive this program.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	exited chan struct{}
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd, stdin, make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.exited
}

// tail returns the end of a log, for an error message.
func tail(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-6000):])
}
