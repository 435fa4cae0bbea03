// Package manual checks the Markdown pages: that their Go blocks compile, and that their relative links resolve.
//
// A block that starts with a package clause is a whole file. Any other is a fragment: declarations, then statements,
// or just one of the two. A fragment has no imports and may leave variables unused. Its statements are in a function
// that returns an error, and the names in prelude are in scope. A page declares any others in a comment, which counts
// from there on:
//
//	<!-- go: var orderID string; var charge func(context.Context, string) error -->
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Page is one Markdown file.
type Page struct {
	Path string
	Text string
}

// Read returns the pages of the checkout at root.
func Read(root string) ([]Page, error) {
	var pages []Page
	for _, pattern := range []string{"*.md", "*/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			page, err := ReadPage(path)
			if err != nil {
				return nil, err
			}
			pages = append(pages, page)
		}
	}
	return pages, nil
}

// ReadBlocks returns the Go blocks of all the pages of the checkout at root.
func ReadBlocks(root string) ([]Block, error) {
	pages, err := Read(root)
	if err != nil {
		return nil, err
	}
	var blocks []Block
	for _, page := range pages {
		blocks = append(blocks, page.Blocks()...)
	}
	return blocks, nil
}

// ReadPage returns one page, with LF at the ends of its lines.
func ReadPage(path string) (Page, error) {
	text, err := os.ReadFile(path)
	return Page{path, strings.ReplaceAll(string(text), "\r\n", "\n")}, err
}

var fenced = regexp.MustCompile("(?ms)^ *```.*?^ *```")

// Fenced returns the page's code blocks of every language, with their fences.
func (p Page) Fenced() []string { return fenced.FindAllString(p.Text, -1) }

// Prose returns the page's text without those blocks.
func (p Page) Prose() string { return fenced.ReplaceAllString(p.Text, "") }

// A Block is Go code from a page.
type Block struct {
	Path   string
	Line   int
	Code   string
	hidden []Block // the page's comments so far, the latest first
}

// Needs reports whether the block, or a comment that is in scope for it, uses the package with that name.
func (b Block) Needs(packageName string) bool {
	uses := func(b Block) bool { return strings.Contains(b.Code, packageName+".") }
	return uses(b) || slices.ContainsFunc(b.hidden, uses)
}

var goCode = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```|^ *<!-- go:(.*?)-->")

// Blocks returns the page's Go blocks.
func (p Page) Blocks() []Block {
	var blocks, hidden []Block
	cut := func(from, to int) Block {
		return Block{p.Path, 1 + strings.Count(p.Text[:from], "\n"), p.Text[from:to], hidden}
	}
	for _, at := range goCode.FindAllStringSubmatchIndex(p.Text, -1) {
		if at[2] >= 0 {
			blocks = append(blocks, cut(at[2], at[3]))
		} else {
			hidden = slices.Concat([]Block{cut(at[4], at[5])}, hidden)
		}
	}
	return blocks
}
