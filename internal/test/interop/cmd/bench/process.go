package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"

	"github.com/rocketmq/rocketmq/internal/test/interop"
)

// A worker is the process of one client. It stays warm from job to job.
type worker interface {
	do(context.Context, job) (outcome, error)
	Close() error
}

func startWorker(ctx context.Context, line interop.Line, name, profile string) (worker, error) {
	if name == java || name == autoBatch || name == javaJSON {
		opts := interop.JavaOptions{Line: line, Benchmark: true}
		if name == autoBatch {
			opts.Line = interop.V5
		}
		if name != javaJSON {
			opts.JVMFlags = []string{"-Drocketmq.serialize.type=ROCKETMQ"}
		}
		jvm, err := interop.StartJava(ctx, opts)
		return javaWorker{jvm, name == autoBatch}, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &goWorker{cmd: exec.CommandContext(ctx, self)}
	w.cmd.Env = append(os.Environ(), workerVariable+"="+name, profileVariable+"="+profile)
	w.cmd.Stderr = os.Stderr
	if w.jobs, err = w.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := w.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.outcomes = json.NewDecoder(out)
	return w, w.cmd.Start()
}

type javaWorker struct {
	*interop.Java
	autoBatch bool
}

func (w javaWorker) do(ctx context.Context, j job) (outcome, error) {
	j.AutoBatch = w.autoBatch
	return interop.Call[outcome](ctx, w.Java, "Bench", j)
}

type goWorker struct {
	cmd      *exec.Cmd
	jobs     io.WriteCloser
	outcomes *json.Decoder
}

func (w *goWorker) do(ctx context.Context, j job) (o outcome, err error) {
	defer context.AfterFunc(ctx, func() { _ = w.cmd.Process.Kill() })()
	if err := json.NewEncoder(w.jobs).Encode(j); err != nil {
		return o, err
	}
	if err := w.outcomes.Decode(&o); err != nil {
		return o, errors.Join(err, ctx.Err())
	}
	if o.Error != "" {
		return o, errors.New(o.Error)
	}
	return o, nil
}

func (w *goWorker) Close() error { return errors.Join(w.jobs.Close(), w.cmd.Wait()) }
