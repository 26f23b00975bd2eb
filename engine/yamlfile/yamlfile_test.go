package yamlfile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/yamlfile"
)

func lowerCase(key *yaml.Node) string { return strings.ToLower(key.Value) }

// lastMapping returns the fields of the value that ends a file, each as "name=value".
func lastMapping(t *testing.T, content string) ([]string, error) {
	t.Helper()
	root, err := yamlfile.Decode([]byte(content))
	require.NoError(t, err)
	fields, err := yamlfile.Fields(root.Content[len(root.Content)-1], lowerCase)
	var texts []string
	for _, field := range fields {
		texts = append(texts, field.Key.Value+"="+field.Value.Value)
	}
	return texts, err
}

func TestDecodeReadsAFileAsEditorsSaveIt(t *testing.T) {
	for name, content := range map[string]string{
		"plain":                    "a: b\n",
		"no final line end":        "a: b",
		"Windows line ends":        "a: b\r\n",
		"a byte order mark":        "\ufeffa: b\n",
		"UTF-16":                   "\xff\xfea\x00:\x00 \x00b\x00",
		"document markers":         "---\na: b\n...\n",
		"an empty second document": "a: b\n---\n# nothing\n",
	} {
		root, err := yamlfile.Decode([]byte(content))
		require.NoError(t, err, name)
		require.Len(t, root.Content, 2, name)
		assert.Equal(t, "a", root.Content[0].Value, name)
		assert.Equal(t, "b", root.Content[1].Value, name)
	}
}

func TestDecodeWantsExactlyOneDocument(t *testing.T) {
	for content, want := range map[string]error{
		"":                       yamlfile.ErrEmpty,
		"\n# only a comment\n":   yamlfile.ErrEmpty,
		"a: 1\n---\nb: 2\n":      yamlfile.ErrSecondDocument,
		"a: 1\n---\n---\nb: 2\n": yamlfile.ErrSecondDocument,
	} {
		_, err := yamlfile.Decode([]byte(content))
		assert.ErrorIs(t, err, want, "%q", content)
	}
}

func TestASyntaxErrorNamesTheLineAtFault(t *testing.T) {
	for content, line := range map[string]int{
		"a:\n  b:\n    c: 1\n    d: 2\n   e: 3\nf: 4\n": 5,
		"a:\n  b: 1\nc:\n\td: 2\n":                      4,
		"a: 1\nb: 2\nc: *missing\nd: 4\n":               3,
	} {
		_, err := yamlfile.Decode([]byte(content))
		var syntax *yamlfile.SyntaxError
		require.ErrorAs(t, err, &syntax, "%q", content)
		assert.Equal(t, line, syntax.Line, "%q", content)
		assert.Regexp(t, `^line \d+: \w`, err.Error())
		assert.NotContains(t, syntax.Cause, "yaml:")
	}
}

func TestALineThatWasNotSearchedForIsMarkedAsAGuess(t *testing.T) {
	for name, content := range map[string]string{
		"a large file": "a:\n\tb: 1\n#" + strings.Repeat("x", 1<<20),
		"Latin-1":      "a: 1\nb: caf\xe9 noir\n",
	} {
		_, err := yamlfile.Decode([]byte(content))
		assert.ErrorContains(t, err, "(here or further down)", name)
	}
}

func TestCurlyQuotesAreRefusedUnlessTheyAreQuotedOrInsideAWord(t *testing.T) {
	for _, content := range []string{"a: 1\nb: “text”\n", "a: 1\n‘b’: 2\n", "a:\n  - [«text»]\n"} {
		_, err := yamlfile.Decode([]byte(content))
		assert.ErrorContains(t, err, "line 2: curly quotes", "%q", content)
	}
	for _, content := range []string{`a: "“text”"`, "a: it’s"} {
		_, err := yamlfile.Decode([]byte(content))
		assert.NoError(t, err, "%q", content)
	}
}

func TestFields(t *testing.T) {
	const anchors = "one: &one {a: 1, b: 1}\ntwo: &two {<<: *one, c: 2}\nthree: &three {a: &value 3, d: 3}\n"
	for name, c := range map[string]struct {
		mapping string
		want    []string
	}{
		"keep their order":                    {"{z: 1, a: 2}", []string{"z=1", "a=2"}},
		"leave repeats to the caller":         {"{a: 1, a: 2}", []string{"a=1", "a=2"}},
		"resolve an alias of a value":         {"{x: *value}", []string{"x=3"}},
		"resolve an alias of the mapping":     {"*one", []string{"a=1", "b=1"}},
		"prefer their own by the given name":  {"{<<: *one, A: 0}", []string{"A=0", "b=1"}},
		"prefer the earlier of two merges":    {"{<<: [*three, *one]}", []string{"a=3", "d=3", "b=1"}},
		"read a nested merge before the next": {"{<<: [*two, *three]}", []string{"c=2", "a=1", "b=1", "d=3"}},
		"take a quoted << as a name":          {`{"<<": 1}`, []string{"<<=1"}},
	} {
		fields, err := lastMapping(t, anchors+"last: "+c.mapping)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, fields, name)
	}
}

func TestFieldsRefusesWhatIsNoMapping(t *testing.T) {
	for content, want := range map[string]string{
		"a: 1\nlast: [x]":               "line 2: expected fields",
		"a: 1\nlast: {<<: text}":        "line 2: << takes up to 64",
		"a: 1\nlast: &self {<<: *self}": "line 2: << takes up to 64",
	} {
		_, err := lastMapping(t, content)
		assert.ErrorContains(t, err, want, "%q", content)
	}
}
