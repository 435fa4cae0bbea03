package rocketmq_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	// Importing what the blocks use makes go test check them again when that changes.
	_ "github.com/rocketmq/rocketmq/admin"
	_ "github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/manual"
	_ "github.com/rocketmq/rocketmq/mockbroker"
	_ "github.com/rocketmq/rocketmq/producer"
)

func TestManualCompiles(t *testing.T) {
	t.Parallel()
	blocks, err := manual.ReadBlocks(".")
	require.NoError(t, err)
	// The other modules compile their own.
	blocks = slices.DeleteFunc(blocks, func(b manual.Block) bool {
		return b.Needs("otelrocketmq") || b.Needs("sqltx") || b.Needs("primitive")
	})
	require.NotEmpty(t, blocks)
	assert.NoError(t, manual.Compile(t.Context(), blocks))
}

// With a signal's context, that call drops the sends that are not yet stored.
func TestManualNeverDefersCloseWithTheCallersContext(t *testing.T) {
	t.Parallel()
	blocks, err := manual.ReadBlocks(".")
	require.NoError(t, err)
	for _, block := range blocks {
		assert.NotRegexp(t, `defer \w+\.Close\(ctx\)`, block.Code, "%s:%d", block.Path, block.Line)
	}
}

func TestManualLinksResolve(t *testing.T) {
	t.Parallel()
	pages, err := manual.Read(".")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		assert.Empty(t, page.BrokenLinks(), page.Path)
	}
}

// Users search that page for the text that they see, so a reworded error must be reworded there too.
func TestTroubleshootingQuotesTextsThatTheLibraryHas(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("docs/troubleshooting.md")
	require.NoError(t, err)
	_, tables, _ := strings.Cut(string(page), "## Errors by their text")
	rows := regexp.MustCompile("(?m)^\\| `([^`]+)` \\|").FindAllStringSubmatch(tables, -1)
	require.NotEmpty(t, rows)

	texts := libraryStrings(t)
	for _, row := range rows {
		isQuoted := func(text string) bool { return strings.Contains(text, row[1]) }
		assert.True(t, slices.ContainsFunc(texts, isQuoted), "no error or log line has %q", row[1])
	}
}

// libraryStrings returns the string literals of the clients' code, without tests and the mock.
func libraryStrings(t *testing.T) []string {
	var texts []string
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "test", "mockbroker", "examples"}, entry.Name()) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				texts = append(texts, literal.Value)
			}
		}
		return nil
	})
	require.NoError(t, err)
	return texts
}
