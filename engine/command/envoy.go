package command

// envoyCommands do what the Envoy front end and its import need beyond the public commands.
var envoyCommands = []*Spec{
	{
		Name: "sluice.trial", Syntax: "key rule [COST n] [ID id]", Arity: -3, Keys: oneKey, Flags: Writes, openTo: deciders, run: takeOnTrial,
		Summary: "Is RL.TAKE for a limit that is not enforced, so that the metrics count no denial. Envoy's shadow_mode uses it.",
	},
	{
		Name: "sluice.envoyfiles", Arity: 1, Flags: Local | Admin | NoScript, run: listEnvoyFiles,
		Summary: "Returns the path and the content of each Envoy file in use. Use sluice import.",
	},
}

func takeOnTrial(c *Context) error {
	claim := c.newClaim(c.args[1], c.args[2])
	claim.onTrial = true
	return c.takeClaim(claim)
}

func listEnvoyFiles(c *Context) error {
	files := c.Host.EnvoyFiles()
	c.Reply.Array(2 * len(files))
	for _, file := range files {
		c.Reply.String(file.Name)
		c.Reply.String(file.Value)
	}
	return nil
}
