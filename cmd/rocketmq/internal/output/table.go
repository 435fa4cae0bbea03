package output

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A Table gathers rows, and prints them in columns.
type Table struct {
	printer *Printer
	text    bytes.Buffer
	columns *tabwriter.Writer
}

// Table starts a table with these headings. With none it has no first row, which suits a list of names and values.
func (p *Printer) Table(headings ...string) *Table {
	t := &Table{printer: p}
	t.columns = tabwriter.NewWriter(&t.text, 0, 0, 2, ' ', 0)
	if len(headings) > 0 {
		t.Row(headings...)
	}
	return t
}

// Row adds a row, and escapes its cells. An empty cell is shown as "-".
func (t *Table) Row(cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = cmp.Or(Escape(cell), "-")
	}
	fmt.Fprintln(t.columns, strings.Join(safe, "\t"))
}

// Print prints the table.
func (t *Table) Print() {
	_ = t.columns.Flush() // it writes to memory
	t.printer.Raw(t.text.Bytes())
}

// Int returns a number as a cell.
func Int[N int | int32 | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// Count returns a number with a noun whose plural ends in "s", such as "1 queue" or "2 queues".
func Count[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Int(n) + " " + noun + "s"
}

// List returns items, but never nil, so that JSON has [] and not null.
func List[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
