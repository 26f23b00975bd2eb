package test

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

const treeRoot = ".."

// A manualPage is what can be checked in a Markdown file.
type manualPage struct {
	path    string // from the root
	blocks  []codeBlock
	spans   []string // the code within sentences and tables
	links   []string
	anchors []string
}

type codeBlock struct{ place, language, text string }

func readPages(t *testing.T) (pages []*manualPage) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/guides/*.md"} {
		paths, err := filepath.Glob(filepath.Join(treeRoot, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			pages = append(pages, parsePage(strings.TrimPrefix(path, treeRoot+"/"), source))
		}
	}
	return pages
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

func parsePage(path string, source []byte) *manualPage {
	p := &manualPage{path: path}
	addBlock := func(node ast.Node, language string) {
		line := 1 + bytes.Count(source[:node.Lines().At(0).Start], []byte("\n"))
		p.blocks = append(p.blocks, codeBlock{fmt.Sprint(path, ":", line), language, string(node.Lines().Value(source))})
	}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			addBlock(node, string(node.Language(source)))
		case *ast.CodeBlock:
			addBlock(node, "sh")
		case *ast.CodeSpan:
			var lines []string
			for line := node.FirstChild(); line != nil; line = line.NextSibling() {
				lines = append(lines, strings.TrimSpace(string(line.(*ast.Text).Value(source))))
			}
			p.spans = append(p.spans, strings.Join(lines, " "))
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			title := notInAnchors.ReplaceAllString(string(node.Lines().Value(source)), "")
			p.anchors = append(p.anchors, strings.ToLower(strings.ReplaceAll(title, " ", "-")))
		}
		return ast.WalkContinue, nil
	})
	return p
}

func TestManualLinks(t *testing.T) {
	pages := readPages(t)
	var listed []string
	for _, from := range pages {
		for _, link := range from.links {
			target, err := url.Parse(link)
			require.NoError(t, err, from.path)
			if target.IsAbs() {
				continue
			}
			path := filepath.Join(filepath.Dir(from.path), cmp.Or(target.Path, filepath.Base(from.path)))
			_, err = os.Stat(filepath.Join(treeRoot, path))
			assert.NoError(t, err, "%s links to %s", from.path, link)
			assert.True(t, target.Fragment == "" || slices.ContainsFunc(pages, func(to *manualPage) bool {
				return to.path == path && slices.Contains(to.anchors, target.Fragment)
			}), "%s links to %s, which is no heading", from.path, link)
			if from.path == "README.md" {
				listed = append(listed, path)
			}
		}
	}
	for _, p := range pages {
		if strings.HasPrefix(p.path, "docs/") {
			assert.Contains(t, listed, p.path, "README.md lists each page of the manual")
		}
	}
}
