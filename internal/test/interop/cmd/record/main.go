// Command record captures frames between the real Java client and both broker lines, together with what RocketMQ's
// own decoders read from them. The root module's tests check the codec against the result.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/interop"
)

func main() {
	out := flag.String("out", filepath.Join("..", "..", "protocol", "testdata"), "the folder to write to")
	flag.Parse()
	if err := run(*out); err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

// run records each line twice: JSON headers over IPv4, and binary headers over IPv6.
func run(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	for _, line := range interop.Lines() {
		for _, name := range []string{"json-ipv4", "binary-ipv6"} {
			path := filepath.Join(dir, line.Release()+"-"+name+".jsonl")
			text, err := record(ctx, line, name == "binary-ipv6")
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			if err := os.WriteFile(path, text, 0o644); err != nil {
				return err
			}
			fmt.Printf("%s: %d frames\n", path, bytes.Count(text, []byte("\n")))
		}
	}
	return nil
}

func record(ctx context.Context, line interop.Line, binary bool) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	var flags []string
	if binary {
		flags = []string{"-Drocketmq.serialize.type=ROCKETMQ"}
	}
	t := &tape{kept: map[string]exchange{}}
	relay := interop.NewRelay(t.serve)
	defer relay.Close()
	cluster, err := interop.Start(ctx, interop.Options{Line: line, IPv6: binary, JVMFlags: flags, Relay: relay.Listen})
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	java, err := interop.StartJava(ctx, interop.JavaOptions{Line: line, JVMFlags: flags})
	if err != nil {
		return nil, err
	}
	defer java.Close()
	if err := play(ctx, cluster, java, !binary); err != nil {
		return nil, err
	}
	relay.Close()
	return transcribe(ctx, java, t)
}

// transcribe returns a line of JSON for each frame.
func transcribe(ctx context.Context, java *interop.Java, t *tape) ([]byte, error) {
	type recorded struct {
		Name        string          `json:"name"`
		RequestCode int32           `json:"requestCode"`
		Java        json.RawMessage `json:"java,omitempty"`
		Frame       []byte          `json:"frame"`
	}
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	for _, kind := range slices.Sorted(maps.Keys(t.kept)) {
		for i, frame := range t.kept[kind].frames {
			r := recorded{Name: kind + []string{" request", " response"}[i], RequestCode: t.kept[kind].code, Frame: frame}
			var err error
			if r.Java, err = interop.Call[json.RawMessage](ctx, java, "DecodeFrame", r); err != nil {
				return nil, fmt.Errorf("%s: %w", r.Name, err)
			}
			if err := lines.Encode(r); err != nil {
				return nil, err
			}
		}
	}
	return text.Bytes(), nil
}
