package ratelimit

import "github.com/sluicedb/sluice/engine/command"

// These commands move what the first release stored for a single IPv6 address. See subject/address.go.
var addressCommands = []*command.Spec{
	{
		Name: "sluice.export", Syntax: "address policy", Arity: 3, Keys: command.OneKey, Flags: command.Reads | command.Admin | command.NoScript, Run: handler(exportAddress),
		Summary: "Returns the state that the first release stored for an address, and then its keys. A node uses it after an upgrade.",
	},
	{
		Name: "sluice.adopt", Syntax: "network policy address state", Arity: 5, Keys: command.OneKey, Flags: command.Writes | command.Admin | command.NoScript, Run: handler(adoptAddress),
		Summary: "Adds the state from SLUICE.EXPORT to that of the address's network, once.",
	},
}

func exportAddress(c *Context) error {
	p := c.findPolicy(c.Args[2])
	if p == nil {
		return unknownPolicy(c.Args[2])
	}
	c.beginWork()
	state, keys := c.policies.work.Export(c.dbOf(c.Args[1]), p, c.Args[1])
	c.Reply.Array(1 + len(keys))
	c.Reply.Bulk(state)
	for _, key := range keys {
		c.Reply.Bulk(key)
	}
	return nil
}

func adoptAddress(c *Context) error {
	r, err := c.openSubject(c.Args[1], c.Args[2])
	if err != nil {
		return err
	}
	if err := r.Adopt(c.Args[3], c.Args[4]); err != nil {
		return subjectError(err)
	}
	r.Save()
	c.Reply.OK()
	return nil
}
