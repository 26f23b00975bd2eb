// Package yamlfile reads the YAML that operators write, as nodes that know their lines.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Decode returns these errors for a file that does not have exactly one document.
var (
	ErrEmpty          = errors.New("the file is empty")
	ErrSecondDocument = errors.New("the file has a second YAML document after ---")
)

// A SyntaxError is text that is not YAML. Its Cause may quote the file.
type SyntaxError struct {
	// Line is 0 if it is not known.
	Line  int
	Cause string
}

func (e *SyntaxError) Error() string {
	if e.Line == 0 {
		return e.Cause
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Cause)
}

// Decode returns the root of a file's only document.
func Decode(content []byte) (*yaml.Node, error) {
	root, err := decode(content)
	switch {
	case errors.Is(err, ErrEmpty), errors.Is(err, ErrSecondDocument):
		return nil, err
	case err != nil:
		return nil, locate(err, content)
	}
	return root, checkQuotes(root)
}

func decode(content []byte) (*yaml.Node, error) {
	var first, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return nil, ErrEmpty
	} else if err != nil {
		return nil, err
	}
	for {
		if err := decoder.Decode(&second); errors.Is(err, io.EOF) {
			return first.Content[0], nil
		} else if err != nil {
			return nil, err
		} else if second.Content[0].Tag != "!!null" {
			return nil, ErrSecondDocument
		}
	}
}

var libraryError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// locate finds the line of a syntax error. The library reports the start of the enclosing block,
// which for a slip in indentation is usually the top of the file. So locate searches for the fewest
// leading lines that give the same error, and reports the last of them.
func locate(fault error, content []byte) *SyntaxError {
	// The search reads the file up to twenty times.
	const maxSearchedSize = 1 << 20
	parts := libraryError.FindStringSubmatch(fault.Error())
	line, _ := strconv.Atoi(parts[1])
	if len(content) > maxSearchedSize || !utf8.Valid(content) {
		return &SyntaxError{line, parts[2] + " (here or further down)"}
	}
	var ends []int
	end := 0
	for text := range bytes.Lines(content) {
		end += len(text)
		ends = append(ends, end)
	}
	index := sort.Search(len(ends), func(i int) bool {
		_, err := decode(content[:ends[i]])
		return err != nil && err.Error() == fault.Error()
	})
	return &SyntaxError{index + 1, parts[2]}
}

// Errorf returns an error that starts with the node's line.
func Errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}

// Word processors and chat programs turn quotes into these, which to YAML are ordinary text.
var curlyQuote = regexp.MustCompile(`^[“”„‟‘’‚‛«»‹›]|[“”‟»›]$`)

func checkQuotes(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode && node.Style == 0 && curlyQuote.MatchString(node.Value) {
		return Errorf(node, `curly quotes such as “ ” and ‘ ’ would become part of the text; use straight quotes, "like this"`)
	}
	for _, child := range node.Content {
		if err := checkQuotes(child); err != nil {
			return err
		}
	}
	return nil
}

// Resolve returns the node that an alias stands for, or else the node itself.
func Resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// A Field is a key and its value, neither of which is an alias.
type Field struct{ Key, Value *yaml.Node }

// maxMerged bounds how many mappings one mapping may merge, directly or through others.
const maxMerged = 64

// Fields returns a mapping's own fields, and then those that it takes in with the
// merge key <<. One of those is left out if an earlier field has the same name.
func Fields(mapping *yaml.Node, name func(key *yaml.Node) string) ([]Field, error) {
	var fields []Field
	var taken map[string]bool
	// pending is a stack, so the mappings that one merges are read before the mapping that follows
	// it.
	for pending, count := []*yaml.Node{mapping}, 0; len(pending) > 0; count++ {
		next := Resolve(pending[len(pending)-1])
		pending = pending[:len(pending)-1]
		if next.Kind != yaml.MappingNode && count == 0 {
			return nil, Errorf(next, "expected fields of the form name: value, indented alike")
		}
		if next.Kind != yaml.MappingNode || count > maxMerged {
			return nil, Errorf(mapping, "<< takes up to %d aliases of other mappings, as in <<: *base", maxMerged)
		}
		own, merged := split(next)
		for _, other := range slices.Backward(merged) {
			pending = append(pending, other)
		}
		if count == 0 && len(pending) == 0 {
			return own, nil
		} else if count == 0 {
			taken = make(map[string]bool)
		}
		own = slices.DeleteFunc(own, func(field Field) bool { return taken[name(field.Key)] })
		for _, field := range own {
			taken[name(field.Key)] = true
		}
		fields = append(fields, own...)
	}
	return fields, nil
}

func split(mapping *yaml.Node) (own []Field, merged []*yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch key, value := Resolve(pair[0]), Resolve(pair[1]); {
		case key.Tag != "!!merge":
			own = append(own, Field{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			merged = append(merged, value)
		}
	}
	return own, merged
}
