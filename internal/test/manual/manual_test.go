package manual

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMistakeInABlockIsReportedAtItsLine(t *testing.T) {
	fence := func(code string) string { return "```go\n" + code + "\n```\n" }
	page := Page{Path: "page.md", Text: fence("res, err := p.Send(ctx, msg)\nreturn err") + // lines 1 to 4
		"<!-- go: var id string -->\n" +
		fence("func handle(s string) {}\nhandle(id)") + // 6 to 9
		fence("p.Publish(ctx, msg)") + // 10 to 12
		fence("type order struct{}\nfmt.Println(order{}, nobody)") + // 13 to 16
		fence("package main\nimport \"os\"\nfunc main() {}") + // 17 to 21
		fence("x := ...")} // 22 to 24

	err := Compile(t.Context(), page.Blocks())
	require.Error(t, err)
	assert.Regexp(t, `^page.md:23: expected operand.*
page.md:11: p.Publish undefined.*
page.md:15: undefined: nobody
page.md:19: "os" imported and not used$`, err.Error())
}

func TestALinkNeedsItsFileAndHeading(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "other.md"), []byte("## `Close`, and hand-over\r\n"), 0o600))
	page := Page{Path: filepath.Join(dir, "page.md"), Text: "# Top\n[a](#top) [b](other.md#close-and-hand-over) [c](https://example.com) " +
		"`f[T](x)` [d](#bottom) [e](other.md#open) ![f](chart.svg)"}
	assert.Equal(t, []string{"#bottom", "other.md#open", "chart.svg"}, page.BrokenLinks())
}
