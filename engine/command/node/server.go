package node

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/command"
)

var serverCommands = []*command.Spec{
	{Name: "info", Syntax: "[section...]", Arity: -1, Flags: command.Everywhere | command.AlwaysSpread, OpenTo: command.Anyone, Run: info, Spread: spreadInfo, Summary: "Describes the server."},
	{Name: "bgsave", Syntax: "[SCHEDULE]", Arity: -1, Flags: command.Admin | command.NoScript, Run: bgSave, Summary: "Starts a snapshot, which shortens the journal and so the next start-up."},
	{Name: "config", Arity: -2, Summary: "Shows the server's settings.", Subcommands: []*command.Spec{
		{Name: "config|get", Syntax: "pattern...", Arity: -3, OpenTo: command.Anyone, Run: configGet, Summary: "Returns the settings that match."},
	}},
}

func bgSave(c *command.Context) error {
	if len(c.Args) > 2 || len(c.Args) == 2 && !command.IsWord(c.Args[1], "schedule") {
		return command.ErrSyntax
	}
	if err := c.Host.RequestSnapshot(); err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	c.Reply.Status("Background saving started")
	return nil
}

func configGet(c *command.Context) error {
	settings := c.Host.Settings()
	var matches []command.Field
	for _, arg := range c.Args[2:] {
		c.Session.Handshake.NoteSetting(arg)
		pattern, err := command.ParsePattern(bytes.ToLower(arg))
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
		c.ReplyStrings(setting.Name, setting.Value)
	}
	return nil
}
