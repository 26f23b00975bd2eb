package command

import (
	"bytes"
	"fmt"
	"slices"
)

var serverCommands = []*Spec{
	{Name: "info", Syntax: "[section...]", Arity: -1, Flags: Everywhere | alwaysSpread, openTo: anyone, run: info, spread: spreadInfo, Summary: "Describes the server."},
	{Name: "bgsave", Syntax: "[SCHEDULE]", Arity: -1, Flags: Admin | NoScript, run: bgSave, Summary: "Starts a snapshot, which shortens the journal and so the next start-up."},
	{Name: "config", Arity: -2, Summary: "Shows the server's settings.", subcommands: []*Spec{
		{Name: "config|get", Syntax: "pattern...", Arity: -3, openTo: anyone, run: configGet, Summary: "Returns the settings that match."},
	}},
}

func bgSave(c *Context) error {
	if len(c.args) > 2 || len(c.args) == 2 && !is(c.args[1], "schedule") {
		return errSyntax
	}
	if err := c.Host.RequestSnapshot(); err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	c.Reply.Status("Background saving started")
	return nil
}

func configGet(c *Context) error {
	settings := c.Host.Settings()
	var matches []Field
	for _, arg := range c.args[2:] {
		c.Session.probe.noteSetting(arg)
		pattern, err := parsePattern(bytes.ToLower(arg))
		if err != nil {
			return err
		}
		for _, setting := range settings {
			if pattern.Match([]byte(setting.Name)) && !slices.Contains(matches, setting) {
				matches = append(matches, setting)
			}
		}
	}
	c.Reply.Map(len(matches))
	for _, setting := range matches {
		c.replyStrings(setting.Name, setting.Value)
	}
	return nil
}
