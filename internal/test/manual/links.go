package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)|src="([^"]+)"`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// BrokenLinks returns the page's relative links that lead to no file, or to no heading in it.
func (p Page) BrokenLinks() []string {
	var broken []string
	prose := inlineCode.ReplaceAllString(p.Prose(), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		if target := match[1] + match[2]; !strings.Contains(target, ":") && !p.resolves(target) {
			broken = append(broken, target)
		}
	}
	return broken
}

func (p Page) resolves(target string) bool {
	file, anchor, _ := strings.Cut(target, "#")
	if file == "" {
		return slices.Contains(p.anchors(), anchor)
	}
	path := filepath.Join(filepath.Dir(p.Path), file)
	if anchor == "" {
		_, err := os.Stat(path)
		return err == nil
	}
	other, err := ReadPage(path)
	return err == nil && slices.Contains(other.anchors(), anchor)
}

// anchors names the headings as GitHub does.
func (p Page) anchors() []string {
	var names []string
	for _, match := range heading.FindAllStringSubmatch(p.Prose(), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
