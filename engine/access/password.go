package access

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// variable matches ${NAME}, and a whole password such as $WEB_PASSWORD, which is hardly meant as text.
	variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}|^\$([A-Z0-9]*(?:_|PASS|SECRET|TOKEN)[A-Z0-9_]*)$`)
	// placeholder matches what other tools fill in. Anyone who has seen the template would know it.
	placeholder = regexp.MustCompile(`^(\$\{.*\}|\$\(.*\)|\$?\{\{.*\}\}|%\w+%|<[\w -]+>|<%.*%>)$`)
)

// readPassword returns the password that a node stands for. An error quotes no password.
func readPassword(node *yaml.Node, getenv func(name string) string) (password string, err error) {
	if node.Kind != yaml.ScalarNode || node.Anchor != "" || node.Style&yaml.TaggedStyle != 0 {
		return "", errors.New("put the password in quotes")
	}
	if password = node.Value; node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		// YAML keeps the line end of a block that starts with | or >.
		if password = strings.TrimSpace(password); strings.Contains(password, "\n") {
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
