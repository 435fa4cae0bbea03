package rocketmq_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/manual"
)

var (
	codeComment = regexp.MustCompile(`(?m) +(//|#) .*$`)
	inlineCode  = regexp.MustCompile("`[^`\n]+`")
	linkTarget  = regexp.MustCompile(`\]\([^)#][^)]*\)`) // without those within the page, whose headings are translated
	figure      = regexp.MustCompile(`\d+([.,]\d+)*`)
	rate        = regexp.MustCompile(`\d+,\d{3}`)
)

func readPage(t *testing.T, path string) manual.Page {
	t.Helper()
	page, err := manual.ReadPage(path)
	require.NoError(t, err)
	return page
}

// codeOf returns a page's blocks without their comments, which are translated.
func codeOf(page manual.Page) []string {
	blocks := page.Fenced()
	for i, block := range blocks {
		blocks[i] = codeComment.ReplaceAllString(block, "")
	}
	return blocks
}

// matchesByPart returns the sorted matches in each paragraph, list item and table row that has any. A translation may
// change the order within a sentence, but must not move a figure to another row.
func matchesByPart(pattern *regexp.Regexp, page manual.Page) (matches [][]string) {
	for _, part := range regexp.MustCompile(`\n\n|\n- |\n\|`).Split(page.Prose(), -1) {
		if found := pattern.FindAllString(part, -1); found != nil {
			if !strings.HasSuffix(part, "|") { // the cells of a row keep their order
				slices.Sort(found)
			}
			matches = append(matches, found)
		}
	}
	return matches
}

func TestTheChineseReadmeHasTheSameCodeLinksAndFigures(t *testing.T) {
	t.Parallel()
	english := readPage(t, "README.md")
	english.Text = strings.Replace(english.Text, "(README.zh-CN.md)", "(README.md)", 1) // each links to the other
	chinese := readPage(t, "README.zh-CN.md")
	require.NotEmpty(t, codeOf(english))
	assert.Equal(t, codeOf(english), codeOf(chinese))
	for name, pattern := range map[string]*regexp.Regexp{"names": inlineCode, "links": linkTarget, "figures": figure} {
		want := matchesByPart(pattern, english)
		require.NotEmpty(t, want, name)
		assert.Equal(t, want, matchesByPart(pattern, chinese), name)
	}
}

func TestTheReadmesRatesAreThoseOfThePerformancePage(t *testing.T) {
	t.Parallel()
	_, speed, _ := strings.Cut(readPage(t, "README.md").Text, "## Speed")
	rates := rate.FindAllString(speed, -1)
	require.NotEmpty(t, rates)
	assert.Subset(t, rate.FindAllString(readPage(t, "docs/performance.md").Text, -1), rates)
}
