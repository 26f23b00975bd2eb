package access

import (
	"cmp"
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

// AddFile adds the users of a YAML file. Passwords may name environment variables, which getenv
// looks up. In a malformed file any text may be a password, so an error gives a line and a cause
// but quotes nothing.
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
	list := cmp.Or(top["users"], root)
	users, err := yamlfile.Fields(list, func(name *yaml.Node) string { return name.Value })
	if err != nil || len(users) == 0 {
		return yamlfile.Errorf(list, "expected a name for each user")
	}
	if len(users) > maxUsers {
		return yamlfile.Errorf(list, "there may be at most %d users", maxUsers)
	}
	for _, user := range users {
		if err := u.addEntry(user.Key, user.Value, getenv); err != nil {
			return err
		}
	}
	return nil
}

func (u *Users) addEntry(name, entry *yaml.Node, getenv func(string) string) error {
	values, err := fields(entry, "role", "password", "passwords", "keys", "policies")
	switch {
	case err != nil:
		return err
	case !userName.MatchString(name.Value):
		return yamlfile.Errorf(name, "a user's name has only ASCII letters, digits and . _ @ -")
	case values["role"] == nil:
		return yamlfile.Errorf(entry, "the field role is missing")
	}
	role, known := rolesByName[strings.ToLower(strings.TrimSpace(values["role"].Value))]
	if !known {
		return yamlfile.Errorf(values["role"], "the role must be admin, app, decide or monitor")
	}
	passwords, err := readPasswords(entry, values["password"], values["passwords"], getenv)
	if err != nil {
		return err
	}
	scope, err := readScope(values["keys"], values["policies"])
	if err != nil {
		return err
	}
	if !u.Add(User{Name: name.Value, Role: role, Scope: scope}, passwords...) {
		return yamlfile.Errorf(name, "this user is defined twice")
	}
	return nil
}

// fields returns the values of a mapping whose keys are all among names.
func fields(mapping *yaml.Node, names ...string) (map[string]*yaml.Node, error) {
	expected := "expected " + strings.Join(names, ", ")
	nameOf := func(key *yaml.Node) string { return strings.ToLower(key.Value) }
	given, err := yamlfile.Fields(mapping, nameOf)
	if err != nil {
		return nil, yamlfile.Errorf(mapping, "%s", expected)
	}
	values := make(map[string]*yaml.Node)
	for _, field := range given {
		name := nameOf(field.Key)
		if !slices.Contains(names, name) || values[name] != nil {
			return nil, yamlfile.Errorf(field.Key, "unknown or repeated field: %s", expected)
		}
		values[name] = field.Value
	}
	return values, nil
}

// items returns the items of a list. A single value counts as a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	resolved := make([]*yaml.Node, len(node.Content))
	for i, item := range node.Content {
		resolved[i] = yamlfile.Resolve(item)
	}
	return resolved
}
