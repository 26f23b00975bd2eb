package command

import (
	"errors"
	"fmt"
	"strings"
)

// showsUsage reports whether an error about a call's form ends with the command's syntax. Only Sluice's
// own commands do that, because the others must reply in Redis's words.
func (s *Spec) showsUsage() bool { return strings.HasPrefix(s.Name, "rl.") }

// explain adds the command's syntax to a handler's error, if that is a syntax error. err may be nil.
func (s *Spec) explain(err error) error {
	if err == nil || !errors.Is(err, ErrSyntax) {
		return err
	}
	return s.withUsage(err)
}

func (s *Spec) withUsage(err error) error {
	if !s.showsUsage() {
		return err
	}
	syntax := s.Syntax
	if s.Subcommands != nil {
		syntax = s.subcommandNames("|") + " ..."
	}
	name := strings.ToUpper(strings.ReplaceAll(s.Name, "|", " "))
	return fmt.Errorf("%w; usage: %s", err, strings.TrimSpace(name+" "+syntax))
}

// subcommandNames lists the subcommands in upper case.
func (s *Spec) subcommandNames(separator string) string {
	var names []string
	for _, subcommand := range s.Subcommands {
		names = append(names, subcommand.Name[len(s.Name)+1:])
	}
	return strings.ToUpper(strings.Join(names, separator))
}
