package command

import (
	"fmt"
	"strings"
)

var (
	specs []*Spec
	// byName is an open-addressed table. It is searched on every call, where a
	// map would first need a lower-case copy of the name.
	byName [1024]*Spec
)

// The table is filled here because COMMAND's handlers refer back to it.
func init() {
	register("limiter", limitCommands, policyCommands, reserveCommands, inspectCommands, regionCommands, addressCommands, throttleCommands, concurrencyCommands)
	register("string", stringCommands, counterCommands, boundedCounterCommands)
	register("hash", hashCommands)
	register("sorted-set", sortedSetCommands, rangeCommands)
	register("list", listCommands)
	register("set", setCommands)
	register("generic", keyCommands, expiryCommands, scanCommands)
	register("transactions", transactionCommands)
	register("pubsub", pubSubCommands)
	register("scripting", scriptCommands)
	register("connection", connectionCommands, clientCommands)
	register("cluster", clusterCommands, sentinelCommands, clusterScanCommands)
	register("server", databaseCommands)
	register("server", serverCommands, transferCommands, envoyCommands, introspectionCommands)
}

func register(group string, families ...[]*Spec) {
	for _, family := range families {
		for _, spec := range family {
			spec.group = group
			for _, subcommand := range spec.subcommands {
				subcommand.group = group
			}
			specs = append(specs, spec)
			slot := nameSlot([]byte(spec.Name))
			for byName[slot] != nil {
				slot = (slot + 1) % len(byName)
			}
			byName[slot] = spec
		}
	}
}

func nameSlot(name []byte) int {
	const anyCase = 0x20
	size := len(name)
	mixed := ((int(name[0]|anyCase)*31+int(name[size/2]|anyCase))*31+int(name[size-1]|anyCase))*31 + size
	return mixed % len(byName)
}

func find(name []byte) *Spec {
	if len(name) == 0 {
		return nil
	}
	for slot := nameSlot(name); byName[slot] != nil; slot = (slot + 1) % len(byName) {
		if is(name, byName[slot].Name) {
			return byName[slot]
		}
	}
	return nil
}

func (s *Spec) findSubcommand(name []byte) *Spec {
	for _, subcommand := range s.subcommands {
		if is(name, subcommand.Name[len(s.Name)+1:]) {
			return subcommand
		}
	}
	return nil
}

func (s *Spec) unknownSubcommand(name []byte) error {
	var known []string
	for _, subcommand := range s.subcommands {
		known = append(known, subcommand.Name[len(s.Name)+1:])
	}
	return fmt.Errorf("ERR unknown subcommand '%s' of %s; it has %s", excerpt(name), strings.ToUpper(s.Name), strings.ToUpper(strings.Join(known, ", ")))
}

// Lookup returns the command that args call for, if they are of the right number.
func (c *Context) Lookup(args [][]byte) (*Spec, error) {
	// A pipeline mostly repeats one command.
	if c.recent == nil || string(c.recentName) != string(args[0]) {
		if c.recent = find(args[0]); c.recent == nil {
			return nil, unknownCommand(args)
		}
		c.recentName = append(c.recentName[:0], args[0]...)
	}
	spec := c.recent
	if spec.subcommands != nil && len(args) > 1 {
		parent := spec
		if spec = parent.findSubcommand(args[1]); spec == nil {
			return nil, parent.unknownSubcommand(args[1])
		}
	}
	if !spec.accepts(len(args)) {
		return nil, wrongArity(spec.Name)
	}
	return spec, nil
}
