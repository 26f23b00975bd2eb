package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/test/harness"
)

// TestManualExamples follows each page from top to bottom, in a folder of its own. A block is one of:
//
//	sh, or indented   command lines, which must succeed
//	console           the same after "$ ", or calls after "> ", with what they print below them
//	yaml              a file of Sluice's, which later commands can name, or another program's
//	go                the body of a function, which must compile
//	json              objects, one to a line, which must be valid
//	python, js        a program, which the tests in sdk run
//	text              no example, such as a grammar
//
// In what is printed, "..." stands for any text.
func TestManualExamples(t *testing.T) {
	for _, p := range readPages(t) {
		t.Run(p.path, func(t *testing.T) {
			t.Parallel()
			stayClearOfMidnight()
			r := newReader(t)
			for _, b := range p.blocks {
				r.follow(b)
			}
			for _, span := range p.spans {
				checkMention(t, span)
			}
		})
	}
}

// stayClearOfMidnight waits for the next day if this one is about to end in UTC, because the daily and
// monthly windows of a page's examples would start again between two of its commands.
func stayClearOfMidnight() {
	const day, margin = 24 * time.Hour, 20 * time.Second
	if left := time.Until(time.Now().Truncate(day).Add(day)); left < margin {
		time.Sleep(left + time.Second)
	}
}

func (r *manualReader) follow(b codeBlock) {
	r.place = b.place
	switch {
	case b.language == "console" && strings.HasPrefix(b.text, "> "):
		r.call(splitSteps(b.text, "> "))
	case b.language == "console" && strings.HasPrefix(b.text, "$ "):
		for _, s := range splitSteps(b.text, "$ ") {
			r.run(s)
		}
	case b.language == "sh":
		for _, s := range splitSteps(b.text, "") {
			r.run(s)
		}
	case b.language == "json":
		for line := range strings.Lines(b.text) {
			assert.True(r.t, json.Valid([]byte(line)), "%s: %s", b.place, line)
		}
	case b.language == "yaml":
		r.save(b.text)
	case b.language == "go":
		assert.Empty(r.t, compileExample(r.t, b.text), b.place)
	case b.language == "python", b.language == "js":
		assert.Contains(r.t, []string{"docs/python.md", "docs/node.md"}, strings.Split(b.place, ":")[0], "the tests in sdk run only these pages")
	case b.language != "text":
		r.t.Errorf("%s: TestManualExamples knows no such %q block", b.place, b.language)
	}
}

// An exampleStep is what the reader types, and what is then printed, if the page shows that.
type exampleStep struct{ typed, printed string }

func splitSteps(text, prompt string) (all []exampleStep) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
		if typed, prompted := strings.CutPrefix(line, prompt); prompted {
			all = append(all, exampleStep{typed: strings.TrimSpace(typed)})
		} else {
			all[len(all)-1].printed += line
		}
	}
	return all
}

func (r *manualReader) compare(s exampleStep, printed string) {
	if want := strings.TrimSpace(s.printed); want != "" {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*")
		assert.Regexp(r.t, "(?s)^"+pattern+"$", strings.TrimSpace(printed), "%s: %s", r.place, s.typed)
	}
}

// call makes the calls in one transaction, in which time stands still.
func (r *manualReader) call(calls []exampleStep) {
	r.needNode(defaultAddress)
	c := harness.Dial(r.t, r.localize(defaultAddress))
	c.Do("MULTI")
	for _, s := range calls {
		c.Write(s.typed + "\r\n")
		require.Equal(r.t, "+QUEUED", c.Receive().String(), "%s: %s", r.place, s.typed)
	}
	replies := c.Do("EXEC").Items
	require.Len(r.t, replies, len(calls), r.place)
	for i, s := range calls {
		assert.NotEmpty(r.t, s.printed, "%s: %s shows no reply", r.place, s.typed)
		r.compare(s, replies[i].String())
	}
}

// save writes a YAML example to a file and checks it. Its first field tells which kind of file it is.
func (r *manualReader) save(text string) {
	var file yaml.Node
	require.NoError(r.t, yaml.Unmarshal([]byte(text), &file), r.place)
	switch field := file.Content[0].Content[0].Value; field {
	case "policies":
		r.write("policies.yaml", text)
		r.run(exampleStep{typed: "sluice policies check policies.yaml"})
	case "domain":
		r.write("limits/edge.yaml", text)
		harness.SluiceWith(r.t, harness.Options{Args: strings.Fields("--ephemeral --grpc 127.0.0.1:0 --envoy-config limits"), Dir: r.folder})
	case "users":
		r.write("users.yaml", text)
		assert.NoError(r.t, new(access.Users).AddFile([]byte(text), os.Getenv), r.place)
	case "static_resources", "rate_limits", "initial_metadata", "scrape_configs":
		// These are files of Envoy and Prometheus, which are only checked to be YAML.
	default:
		r.t.Errorf("%s: TestManualExamples knows no file that starts with %q", r.place, field)
	}
}

func (r *manualReader) write(name, text string) {
	path := filepath.Join(r.folder, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(r.t, os.WriteFile(path, []byte(text), 0o600))
}

var treePath = regexp.MustCompile(`(?:^| )(?:\./)?((?:bench|client|cmd|deploy|docs|engine|examples|scripts|sdk|server|shard|test)/[\w./-]*\w)|\./(bench|client|server|test)\b`)

// checkMention checks a command line that cannot be run: Sluice must know its
// command and flags, and the tree must have the files that it names.
func checkMention(t *testing.T, line string) {
	if args, ours := strings.CutPrefix(line, "sluice "); ours {
		args, _, _ = strings.Cut(args, "|") // the rest is for the shell
		args = strings.TrimSuffix(strings.TrimSpace(args), "...")
		output, exitCode := harness.Run(t, harness.Binary(t), harness.Options{Args: strings.Fields(args + " --help")})
		assert.Zero(t, exitCode, "%s: %s", line, output)
	}
	// The benchmark's cases have names like paths.
	line, _, _ = strings.Cut(line, "--only")
	for _, match := range treePath.FindAllStringSubmatch(line, -1) {
		_, err := os.Stat(filepath.Join(treeRoot, match[1]+match[2]))
		assert.NoError(t, err, line)
	}
}
