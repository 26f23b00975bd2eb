package access

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/yamlfile"
)

// maxUsers bounds the work of one AUTH, which compares every account.
const maxUsers = 1000

const fileExample = `the file should look like:

users:
  ops:
    role: admin
    password: "..."`

var userName = regexp.MustCompile(`^[\w.@-]{1,128}$`)

// AddFile adds the users of a YAML file, whose passwords may name variables that
// getenv looks up. Any text in a misshapen file may be a password, so an error
// gives a line and a cause but quotes nothing.
func (u *Users) AddFile(content []byte, getenv func(name string) string) error {
	if err := u.addFile(content, getenv); err != nil {
		return fmt.Errorf("%w; %s", err, fileExample)
	}
	return nil
}

func (u *Users) addFile(content []byte, getenv func(string) string) error {
	root, err := yamlfile.Decode(content)
	if syntax, isSyntax := errors.AsType[*yamlfile.SyntaxError](err); isSyntax {
		syntax.Cause = "not valid YAML (save it as UTF-8, indent with spaces, and put passwords in quotes)"
	} else if errors.Is(err, yamlfile.ErrEmpty) {
		return errors.New("there are no users")
	}
	if err != nil {
		return err
	}
	top, err := fields(root, "users")
	if err != nil {
		return err
	}
	users, err := yamlfile.Fields(top[0], func(name *yaml.Node) string { return name.Value })
	if err != nil || len(users) == 0 {
		return yamlfile.Errorf(top[0], "expected a name for each user")
	}
	if len(users) > maxUsers {
		return yamlfile.Errorf(top[0], "there may be at most %d users", maxUsers)
	}
	for _, user := range users {
		if err := u.addEntry(user.Key, user.Value, getenv); err != nil {
			return err
		}
	}
	return nil
}

func (u *Users) addEntry(name, entry *yaml.Node, getenv func(string) string) error {
	values, err := fields(entry, "role", "password")
	if err != nil {
		return err
	}
	role := strings.ToLower(strings.TrimSpace(values[0].Value))
	password, err := readPassword(values[1], getenv)
	switch {
	case !userName.MatchString(name.Value):
		return yamlfile.Errorf(name, "a user's name has only ASCII letters, digits and . _ @ -")
	case role != "admin" && role != "app":
		return yamlfile.Errorf(values[0], "the role must be admin or app")
	case err != nil:
		return yamlfile.Errorf(values[1], "%v", err)
	case !u.Add(User{name.Value, role == "admin"}, password):
		return yamlfile.Errorf(name, "this user is defined twice")
	}
	return nil
}

// fields returns the values of a mapping that has exactly the named keys.
func fields(mapping *yaml.Node, names ...string) ([]*yaml.Node, error) {
	expected := "expected " + strings.Join(names, " and ") + ", once"
	nameOf := func(key *yaml.Node) string { return strings.ToLower(key.Value) }
	given, err := yamlfile.Fields(mapping, nameOf)
	if err != nil {
		return nil, yamlfile.Errorf(mapping, "%s", expected)
	}
	values := make([]*yaml.Node, len(names))
	for _, field := range given {
		i := slices.Index(names, nameOf(field.Key))
		if i < 0 || values[i] != nil {
			return nil, yamlfile.Errorf(field.Key, "unknown or repeated field: %s", expected)
		}
		values[i] = field.Value
	}
	if i := slices.Index(values, nil); i >= 0 {
		return nil, yamlfile.Errorf(mapping, "the field %s is missing", names[i])
	}
	return values, nil
}
