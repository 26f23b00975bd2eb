package command

import (
	"fmt"
	"slices"
	"strings"
)

// A Family is a set of related commands. COMMAND DOCS shows its name as their group.
type Family struct {
	Name  string
	Specs []*Spec
}

// Families are the commands of this package: those that run or describe other commands.
var Families = []Family{
	{Name: "transactions", Specs: transactionCommands},
	{Name: "scripting", Specs: scriptCommands},
	{Name: "server", Specs: introspectionCommands},
}

// tableSlots is the size of a Table's index, which is several times the number of commands.
const tableSlots = 1024

// A Table finds commands by name. It never changes, so any goroutine may use it.
type Table struct {
	specs []*Spec
	// byName is a hash table with open addressing. It is searched on every call,
	// and a map would first need a lower-case copy of the name.
	byName [tableSlots]*Spec
}

// NewTable returns a table of the families' commands. It panics if two have the same name.
func NewTable(families ...[]Family) *Table {
	t := new(Table)
	for _, family := range slices.Concat(families...) {
		for _, spec := range family.Specs {
			t.add(spec, family.Name)
		}
	}
	return t
}

func (t *Table) add(spec *Spec, family string) {
	if t.Find([]byte(spec.Name)) != nil {
		panic("two commands are named " + spec.Name)
	}
	spec.family = family
	for _, subcommand := range spec.Subcommands {
		subcommand.family = family
	}
	t.specs = append(t.specs, spec)
	slot := nameSlot([]byte(spec.Name))
	for t.byName[slot] != nil {
		slot = (slot + 1) % tableSlots
	}
	t.byName[slot] = spec
}

// nameSlot hashes a name by its length and three of its letters, whatever their case.
func nameSlot(name []byte) int {
	const anyCase = 0x20
	size := len(name)
	mixed := ((int(name[0]|anyCase)*31+int(name[size/2]|anyCase))*31+int(name[size-1]|anyCase))*31 + size
	return mixed % tableSlots
}

// Find returns the command with this name, in any letter case, or nil.
func (t *Table) Find(name []byte) *Spec {
	if len(name) == 0 {
		return nil
	}
	for slot := nameSlot(name); t.byName[slot] != nil; slot = (slot + 1) % tableSlots {
		if IsWord(name, t.byName[slot].Name) {
			return t.byName[slot]
		}
	}
	return nil
}

func (s *Spec) findSubcommand(name []byte) *Spec {
	for _, subcommand := range s.Subcommands {
		if IsWord(name, subcommand.Name[len(s.Name)+1:]) {
			return subcommand
		}
	}
	return nil
}

func (s *Spec) unknownSubcommand(name []byte) error {
	return fmt.Errorf("ERR unknown subcommand '%s' of %s; it has %s", Excerpt(name), strings.ToUpper(s.Name), s.subcommandNames(", "))
}

// A lastLookup is the command that Lookup found last, and its name as the call spelled it.
type lastLookup struct {
	spec *Spec
	name []byte
}

// Lookup returns the command or subcommand that args call for, if they are of the right number.
func (t *Table) Lookup(args [][]byte) (*Spec, error) {
	spec := t.Find(args[0])
	if spec == nil {
		return nil, unknownCommand(args)
	}
	return spec.resolve(args)
}

// Lookup is Table.Lookup, but remembers the last command, because a pipeline mostly repeats one.
func (c *Context) Lookup(args [][]byte) (*Spec, error) {
	recent := &c.recent
	if recent.spec == nil || string(recent.name) != string(args[0]) {
		recent.spec = c.Table.Find(args[0])
		if recent.spec == nil {
			return nil, unknownCommand(args)
		}
		recent.name = append(recent.name[:0], args[0]...)
	}
	// This case of resolve is repeated here to spare most calls a function call.
	if spec := recent.spec; spec.Subcommands == nil && spec.accepts(len(args)) {
		return spec, nil
	}
	return recent.spec.resolve(args)
}

// resolve returns the command itself or the subcommand that args name, and checks their number.
func (s *Spec) resolve(args [][]byte) (*Spec, error) {
	spec := s
	if s.Subcommands != nil && len(args) > 1 {
		spec = s.findSubcommand(args[1])
		if spec == nil {
			return nil, s.unknownSubcommand(args[1])
		}
	}
	if !spec.accepts(len(args)) {
		return nil, spec.withUsage(WrongArity(spec.Name))
	}
	return spec, nil
}
