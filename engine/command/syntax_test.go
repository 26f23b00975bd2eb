package command

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSyntaxTree(t *testing.T) {
	key := argument{name: "key", kind: "key"}
	assert.Equal(t, []argument{
		{name: "key-block", kind: "block", multiple: true, parts: []argument{key, {name: "cost", kind: "string"}}},
		{name: "nx-oneof", kind: "oneof", optional: true, parts: []argument{
			{name: "nx", kind: "pure-token", token: "NX"},
			{name: "unix-seconds", kind: "string", token: "EXAT"},
		}},
		{name: "key", kind: "key", optional: true, multiple: true},
	}, parseSyntax("(key cost)... [NX|EXAT unix-seconds] [key...]"))
}

// words returns a tree's keywords and values, and how many of them a call must have.
func words(arguments []argument) (all []string, required int) {
	for _, a := range arguments {
		var own []string
		if a.token != "" {
			own = append(own, a.token)
		}
		if a.parts == nil && a.kind != "pure-token" {
			own = append(own, a.name)
		}
		inner, needed := words(a.parts)
		if a.kind == "oneof" {
			for i := range a.parts {
				_, choice := words(a.parts[i : i+1])
				needed = min(needed, choice)
			}
		}
		if all = slices.Concat(all, own, inner); !a.optional {
			required += len(own) + needed
		}
	}
	return all, required
}

// CheckSyntaxes checks that the syntax of each command in a table parses whole and agrees with its arity.
func CheckSyntaxes(t *testing.T, table *Table) {
	for _, parent := range table.specs {
		for _, spec := range append([]*Spec{parent}, parent.Subcommands...) {
			all, required := words(parseSyntax(spec.Syntax))
			written := strings.FieldsFunc(spec.Syntax, func(char rune) bool { return strings.ContainsRune(" []()|.", char) })
			assert.Equal(t, strings.Join(written, " "), strings.Join(all, " "), spec.Name)

			// A command may need one of several parts that are each optional.
			shortest := 1 + strings.Count(spec.Name, "|") + required
			assert.True(t, spec.accepts(shortest) || spec.Arity < 0 && required == 0, "%s refuses its shortest call", spec.Name)
		}
	}
}
