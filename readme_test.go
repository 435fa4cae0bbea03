package rocketmq_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	codeComment = regexp.MustCompile(`(?m) +(//|#) .*$`)
	inlineCode  = regexp.MustCompile("`[^`\n]+`")
	linkTarget  = regexp.MustCompile(`\]\([^)#][^)]*\)`) // without those within the page, whose headings are translated
	figure      = regexp.MustCompile(`\d+([.,]\d+)*`)
	rate        = regexp.MustCompile(`\d+,\d{3}`)
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// codeOf returns a page's blocks without their comments, which are translated.
func codeOf(page string) []string {
	blocks := codeBlock.FindAllString(page, -1)
	for i, block := range blocks {
		blocks[i] = codeComment.ReplaceAllString(block, "")
	}
	return blocks
}

// matchesByPart returns the sorted matches in each paragraph, list item and table row that has any. A translation may
// change the order within a sentence, but must not move a figure to another row.
func matchesByPart(pattern *regexp.Regexp, page string) (matches [][]string) {
	prose := codeBlock.ReplaceAllString(page, "")
	for _, part := range regexp.MustCompile(`\n\n|\n- |\n\|`).Split(prose, -1) {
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
	english := strings.Replace(readPage(t, "README.md"), "(README.zh-CN.md)", "(README.md)", 1) // each links to the other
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
	_, speed, _ := strings.Cut(readPage(t, "README.md"), "## Speed")
	rates := rate.FindAllString(speed, -1)
	require.NotEmpty(t, rates)
	assert.Subset(t, rate.FindAllString(readPage(t, "docs/performance.md"), -1), rates)
}
