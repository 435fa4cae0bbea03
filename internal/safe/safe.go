// Package safe runs users' callbacks, which may panic.
package safe

import (
	"fmt"
	"runtime/debug"
)

// A Panic is a recovered panic.
type Panic struct {
	In    string // the callback's name
	Value string
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic in %s: %s\n%s", p.In, p.Value, p.Stack) }

// Call returns f's error, or a *Panic that calls f name.
func Call(name string, f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &Panic{In: name, Value: fmt.Sprint(v), Stack: debug.Stack()}
		}
	}()
	return f()
}
