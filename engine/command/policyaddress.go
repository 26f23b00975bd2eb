package command

// These commands move what the first release stored for a single IPv6 address. See subject/address.go.
var addressCommands = []*Spec{
	{
		Name: "sluice.export", Syntax: "address policy", Arity: 3, Keys: oneKey, Flags: Reads | Admin | NoScript, run: exportAddress,
		Summary: "Returns the state that the first release stored for an address, and then its keys. A node uses it after an upgrade.",
	},
	{
		Name: "sluice.adopt", Syntax: "network policy address state", Arity: 5, Keys: oneKey, Flags: Writes | Admin | NoScript, run: adoptAddress,
		Summary: "Adds the state from SLUICE.EXPORT to that of the address's network, once.",
	},
}

func exportAddress(c *Context) error {
	p := c.findPolicy(c.args[2])
	if p == nil {
		return unknownPolicy(c.args[2])
	}
	c.policies.work.Begin(c.Now)
	state, keys := c.policies.work.Export(c.dbOf(c.args[1]), p, c.args[1])
	c.Reply.Array(1 + len(keys))
	c.Reply.Bulk(state)
	for _, key := range keys {
		c.Reply.Bulk(key)
	}
	return nil
}

func adoptAddress(c *Context) error {
	r, err := c.openSubject(c.args[1], c.args[2])
	if err != nil {
		return err
	}
	if err := r.Adopt(c.args[3], c.args[4]); err != nil {
		return subjectError(err)
	}
	r.Save()
	c.Reply.OK()
	return nil
}
