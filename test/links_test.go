package test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan     = regexp.MustCompile("`[^`]*`")
	inlineLink   = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	urlScheme    = regexp.MustCompile(`^[a-z]+:`)
	heading      = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// readPages returns the text of each Markdown file by its path, without code blocks.
func readPages(t *testing.T, repo fs.FS) map[string]string {
	t.Helper()
	pages := map[string]string{}
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		// These folders hold installed packages and caches, whose pages are not ours.
		if entry.IsDir() && (entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")) {
			return fs.SkipDir
		}
		if path.Ext(name) != ".md" {
			return nil
		}
		text, err := fs.ReadFile(repo, name)
		pages[name] = codeBlock.ReplaceAllString(string(text), "")
		return err
	})
	require.NoError(t, err)
	return pages
}

// relativeLinks returns the destinations of a page's links and images, except for those that leave the repository.
func relativeLinks(text string) []string {
	var links []string
	for _, match := range inlineLink.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
		if !urlScheme.MatchString(match[1]) {
			links = append(links, match[1])
		}
	}
	return links
}

// resolve returns the file and the anchor that a link on a page leads to.
func resolve(page, link string) (file, anchor string) {
	file, anchor, _ = strings.Cut(link, "#")
	if file == "" {
		return page, anchor
	}
	return path.Join(path.Dir(page), file), anchor
}

// anchors returns the anchors that GitHub gives to a page's headings. It numbers those that repeat.
func anchors(text string) []string {
	var all []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		words := notInAnchors.ReplaceAllString(strings.ToLower(match[1]), "")
		anchor := strings.ReplaceAll(words, " ", "-")
		if repeats := seen[anchor]; repeats > 0 {
			all = append(all, anchor+"-"+strconv.Itoa(repeats))
		} else {
			all = append(all, anchor)
		}
		seen[anchor]++
	}
	return all
}

// brokenLinks lists each link whose file or anchor is missing, as "page: link".
func brokenLinks(t *testing.T, repo fs.FS) []string {
	t.Helper()
	var broken []string
	pages := readPages(t, repo)
	for page, text := range pages {
		for _, link := range relativeLinks(text) {
			file, anchor := resolve(page, link)
			_, err := fs.Stat(repo, file)
			if err != nil || (anchor != "" && !slices.Contains(anchors(pages[file]), anchor)) {
				broken = append(broken, page+": "+link)
			}
		}
	}
	slices.Sort(broken)
	return broken
}

// unlistedPages lists the pages under docs/ that the README does not link to.
func unlistedPages(t *testing.T, repo fs.FS) []string {
	t.Helper()
	pages := readPages(t, repo)
	require.Contains(t, pages, "README.md")
	for _, link := range relativeLinks(pages["README.md"]) {
		file, _ := resolve("README.md", link)
		delete(pages, file)
	}
	var unlisted []string
	for page := range pages {
		if strings.HasPrefix(page, "docs/") {
			unlisted = append(unlisted, page)
		}
	}
	return unlisted
}

func TestLinksResolve(t *testing.T) {
	assert.Empty(t, brokenLinks(t, os.DirFS("..")))
}

func TestReadmeLinksToEveryPage(t *testing.T) {
	assert.Empty(t, unlistedPages(t, os.DirFS("..")))
}

func TestBrokenLinksAndUnlistedPagesAreNoticed(t *testing.T) {
	repo := fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#1-kafkas-tools) [b](docs/gone.md) ![c](gone.png) [d](https://example.com)")},
		"docs/a.md": {Data: []byte("# 1. Kafka's `tools`\n## Use\n## Use\n[a](#use-1) [b](#use-2) [c](../docs) `f[0](x)`")},
		"docs/b.md": {Data: []byte("```sh\n# Comment\nf[0](x)\n```\n[a](#comment) [b](a.md#gone) [c](../README.md)")},
	}
	assert.Equal(t, []string{
		"README.md: docs/gone.md",
		"README.md: gone.png",
		"docs/a.md: #use-2",
		"docs/b.md: #comment",
		"docs/b.md: a.md#gone",
	}, brokenLinks(t, repo))
	assert.Equal(t, []string{"docs/b.md"}, unlistedPages(t, repo))
}
