package command

import (
	"slices"
	"strings"
)

// SampleCalls returns a call of every command in the table, by its name. Values are
// written as <name>. A required part that may be repeated is there twice. Of the optional parts, it has only keys and channels.
func SampleCalls(table *Table) map[string][]string {
	calls := make(map[string][]string)
	for _, parent := range table.specs {
		for _, spec := range append([]*Spec{parent}, parent.Subcommands...) {
			if spec.Run != nil {
				call := append(strings.Split(spec.Name, "|"), sampleWords(parseSyntax(spec.Syntax))...)
				// A command may need one of several parts that are each optional.
				if len(call) < -spec.Arity {
					call = append(call, "<option>")
				}
				calls[spec.Name] = call
			}
		}
	}
	return calls
}

func sampleWords(arguments []argument) (sample []string) {
	for _, a := range arguments {
		var own []string
		switch {
		case a.optional && a.kind != "key" && a.name != "channel" && a.name != "key-block":
		case a.kind == "oneof":
			own = sampleWords(a.parts[:1])
		case a.parts != nil:
			own = sampleWords(a.parts)
		case a.kind == "pure-token":
			own = []string{a.token}
		default:
			own = strings.Fields(a.token + " <" + a.name + ">")
		}
		if a.multiple && !a.optional {
			own = slices.Repeat(own, 2)
		}
		sample = append(sample, own...)
	}
	return sample
}

// IsForAdmins reports whether a command of SampleCalls has the flag Admin.
func IsForAdmins(table *Table, name string) bool {
	parent, subcommand, found := strings.Cut(name, "|")
	spec := table.Find([]byte(parent))
	if found {
		spec = spec.findSubcommand([]byte(subcommand))
	}
	return spec.Flags&Admin != 0
}
