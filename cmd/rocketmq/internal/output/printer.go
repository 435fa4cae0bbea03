package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/term"
)

// ErrClosedPipe says that the program that read the output has ended, as head does.
var ErrClosedPipe = errors.New("the output was closed")

// A Printer writes to one stream, with one write for each call. It is safe for concurrent use.
//
// Its methods return no error. After a write has failed it writes nothing more, and Err tells why. A command that
// prints without end must look at Err.
type Printer struct {
	w        io.Writer
	terminal bool

	mu     sync.Mutex // also held while writing
	err    error
	status bool // the cursor is at the end of a status line
}

// NewPrinter returns a printer that writes to w.
func NewPrinter(w io.Writer) *Printer {
	file, isFile := w.(*os.File)
	return &Printer{w: w, terminal: isFile && term.IsTerminal(int(file.Fd()))}
}

// IsTerminal reports whether the stream is a terminal.
func (p *Printer) IsTerminal() bool { return p.terminal }

// IsFile reports whether the stream is a regular file. A status line cannot get mixed up with such output.
func (p *Printer) IsFile() bool {
	file, ok := p.w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// Err returns the error of the first write that failed.
func (p *Printer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// Printf is fmt.Printf with each argument escaped. Only the format can break a line.
func (p *Printer) Printf(format string, args ...any) { p.Raw([]byte(sprintf(format, args...))) }

// JSON prints a whole answer as indented JSON.
func (p *Printer) JSON(value any) { p.encode(value, "  ") }

// JSONLine prints one item of a stream as one line of JSON.
func (p *Printer) JSONLine(value any) { p.encode(value, "") }

func (p *Printer) encode(value any, indent string) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		p.fail(err)
		return
	}
	p.Raw(escapeJSON(encoded.Bytes()))
}

func (p *Printer) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = errors.Join(p.err, err)
}

// Raw prints data as it is.
func (p *Printer) Raw(data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eraseStatusLocked()
	p.writeLocked(data)
}

// Status shows a line that the next output replaces. It does nothing unless the stream is a terminal.
// The empty text only erases the last such line.
func (p *Printer) Status(text string) {
	if !p.terminal {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eraseStatusLocked()
	p.writeLocked([]byte(Escape(text)))
	p.status = text != ""
}

// ClearScreen empties a terminal, for output that is drawn again and again. It does nothing to any other stream.
func (p *Printer) ClearScreen() {
	if p.terminal {
		p.Raw([]byte("\x1b[H\x1b[2J"))
	}
}

func (p *Printer) eraseStatusLocked() {
	if p.status {
		p.status = false
		p.writeLocked([]byte("\r\x1b[K"))
	}
}

func (p *Printer) writeLocked(data []byte) {
	if p.err != nil || len(data) == 0 {
		return
	}
	_, err := p.w.Write(data)
	if isClosedPipe(err) {
		p.err = ErrClosedPipe
	} else if err != nil {
		p.err = fmt.Errorf("cannot write the output: %w", err)
	}
}

func isClosedPipe(err error) bool {
	const windowsBrokenPipe, windowsNoData = syscall.Errno(109), syscall.Errno(232)
	if runtime.GOOS == "windows" {
		return errors.Is(err, windowsBrokenPipe) || errors.Is(err, windowsNoData)
	}
	return errors.Is(err, syscall.EPIPE)
}
