package access

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/yamlfile"
)

var (
	// variable matches ${NAME}. It also matches a whole password such as $WEB_PASSWORD, which is
	// very unlikely to be meant literally.
	variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}|^\$([A-Z0-9]*(?:_|PASS|SECRET|TOKEN)[A-Z0-9_]*)$`)
	// placeholder matches what a template tool should have filled in. As a password, it would be
	// known to anyone who has seen the template.
	placeholder = regexp.MustCompile(`^(\$\{.*\}|\$\(.*\)|\$?\{\{.*\}\}|%\w+%|<[\w -]+>|<%.*%>)$`)
)

// maxPasswords lets a new password overlap with the old one.
const maxPasswords = 2

// readPasswords returns the passwords of a user's entry. single and list are its fields password
// and passwords, of which it must have exactly one.
func readPasswords(entry, single, list *yaml.Node, getenv func(name string) string) ([]string, error) {
	nodes := []*yaml.Node{single}
	switch {
	case single == nil && list == nil:
		return nil, yamlfile.Errorf(entry, "the field password is missing")
	case single != nil && list != nil:
		return nil, yamlfile.Errorf(entry, "give password or passwords, not both")
	case list != nil:
		// Text such as "new, old" was meant as two, and must not become one password.
		nodes = items(list)
		if list.Kind != yaml.SequenceNode || len(nodes) == 0 || len(nodes) > maxPasswords {
			return nil, yamlfile.Errorf(list, `passwords is a list of one or two, as in ["new", "old"]`)
		}
	case single.Kind == yaml.SequenceNode:
		return nil, yamlfile.Errorf(single, "put the password in quotes, or name the field passwords to give a list")
	}
	passwords := make([]string, len(nodes))
	for i, node := range nodes {
		var err error
		if passwords[i], err = readPassword(node, getenv); err != nil {
			return nil, yamlfile.Errorf(node, "%v", err)
		}
	}
	return passwords, nil
}

// readPassword returns the password that a node stands for. An error quotes no password.
func readPassword(node *yaml.Node, getenv func(name string) string) (password string, err error) {
	if node.Kind != yaml.ScalarNode || node.Anchor != "" || node.Style&yaml.TaggedStyle != 0 {
		return "", errors.New("put the password in quotes")
	}
	password = node.Value
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		// YAML keeps the line end of a block that starts with | or >.
		password = strings.TrimSpace(password)
		if strings.Contains(password, "\n") {
			return "", errors.New("a password is one line")
		}
	}
	if placeholder.MatchString(variable.ReplaceAllString(password, "x")) {
		return "", errors.New("the password is a placeholder that was not filled in; to take it from the environment, write ${NAME}")
	}
	written := password
	password = variable.ReplaceAllStringFunc(password, func(reference string) string {
		names := variable.FindStringSubmatch(reference)
		value := strings.TrimRight(getenv(cmp.Or(names[1], names[2])), "\r\n")
		switch {
		case value == "" && reference == written && names[1] != "":
			err = fmt.Errorf("the password's environment variable %s is not set, or is empty", names[1])
		case value == "":
			err = errors.New("the password names an environment variable that is not set, or is empty")
		}
		return value
	})
	// A template writes null for a secret that it lacks.
	if err == nil && (password == "" || node.Tag == "!!null" || len(password) > MaxPasswordSize) {
		err = fmt.Errorf("a password has 1 to %d bytes; put it in quotes", MaxPasswordSize)
	}
	return password, err
}
