package access

import (
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/yamlfile"
)

// A scope goes with each call that a node forwards, so it has to be small.
const maxPatterns, maxPatternSize = 256, 256

var (
	policyPattern = regexp.MustCompile(`^[\w.*-]+$`)
	// severalPatterns matches a text such as "a:*, b:*" or "a:* b:*".
	severalPatterns = regexp.MustCompile(`\*[,; ]|, `)
)

// readScope returns the scope of a user's fields keys and policies, either of which may be nil.
func readScope(keysField, policiesField *yaml.Node) (*Scope, error) {
	keys, err := readPatterns("keys", keysField, keyMistake)
	if err != nil {
		return nil, err
	}
	policies, err := readPatterns("policies", policiesField, policyMistake)
	for i := range policies {
		policies[i] = strings.ToLower(policies[i])
	}
	return NewScope(keys, policies), err
}

func readPatterns(field string, list *yaml.Node, mistakeIn func(pattern string) string) ([]string, error) {
	if list == nil {
		return []string{everything}, nil
	}
	nodes := items(list)
	if len(nodes) > maxPatterns {
		return nil, yamlfile.Errorf(list, "%s may have at most %d patterns", field, maxPatterns)
	}
	texts := make([]string, len(nodes))
	for i, node := range nodes {
		texts[i] = node.Value
		switch text := node.Value; {
		case node.Kind != yaml.ScalarNode || node.Tag == "!!null" || node.Style&yaml.TaggedStyle != 0 || text == "":
			// A template that lacks its value must not give the user everything.
			return nil, yamlfile.Errorf(node, `%s is a list of patterns in quotes, such as ["team-a*"]; leave it out to allow all, or write [] for none`, field)
		case len(text) > maxPatternSize || strings.ContainsFunc(text, isInvisible) || text != strings.TrimSpace(text):
			return nil, yamlfile.Errorf(node, "a pattern in %s is one line of at most %d bytes, with no invisible characters and no spaces around it", field, maxPatternSize)
		case severalPatterns.MatchString(text):
			return nil, yamlfile.Errorf(node, `write several patterns of %s as a list, such as ["a*", "b*"]`, field)
		case mistakeIn(text) != "":
			return nil, yamlfile.Errorf(node, "%s", mistakeIn(text))
		}
	}
	return texts, nil
}

func isInvisible(char rune) bool { return !unicode.IsPrint(char) }

// keyMistake returns a message if a pattern uses another tool's notation, which here would match no
// key. Otherwise it returns "".
func keyMistake(pattern string) string {
	switch {
	case strings.HasPrefix(pattern, "~"), strings.HasPrefix(pattern, "%") && strings.Contains(pattern, "~"):
		return "write a pattern of keys without the ~ of Redis's ACLs"
	case strings.HasPrefix(pattern, "^"), strings.HasSuffix(pattern, ":.*"):
		return "a pattern of keys is no regular expression: * stands for any text, and nothing else is special"
	case strings.Contains(pattern, "${"), strings.Contains(pattern, "{{"):
		return "a pattern of keys has a placeholder that was not filled in"
	}
	return ""
}

func policyMistake(pattern string) string {
	if !policyPattern.MatchString(pattern) {
		return "each item of policies is one policy's name, in which * stands for any text"
	}
	return ""
}
