package ratelimit

import "github.com/sluicedb/sluice/engine/command"

// envoyCommands do what the Envoy front end and its import need beyond the public commands.
var envoyCommands = []*command.Spec{
	{
		Name: "sluice.trial", Syntax: "key rule [COST n] [ID id]", Arity: -3, Keys: command.OneKey, Flags: command.Writes, OpenTo: command.Deciders, Run: handler(takeOnTrial),
		Summary: "Is RL.TAKE for a limit that is not enforced, so that the metrics count no denial. Envoy's shadow_mode uses it.",
	},
	{
		Name: "sluice.envoyfiles", Arity: 1, Flags: command.Local | command.Admin | command.NoScript, Run: handler(listEnvoyFiles),
		Summary: "Returns the path and the content of each Envoy file in use. Use sluice import.",
	},
}

func takeOnTrial(c *Context) error {
	claim := c.newClaim(c.Args[1], c.Args[2])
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
