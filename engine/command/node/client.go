package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/engine/command"
)

var clientCommands = []*command.Spec{{
	Name: "client", Arity: -2, Summary: "Names, lists and closes connections.", Subcommands: []*command.Spec{
		{Name: "client|id", Arity: 2, Flags: command.NoScript, OpenTo: command.Anyone, Run: clientID, Summary: "Returns the connection's number."},
		{Name: "client|getname", Arity: 2, Flags: command.NoScript, OpenTo: command.Anyone, Run: clientGetName, Summary: "Returns the connection's name."},
		{Name: "client|setname", Syntax: "name", Arity: 3, Flags: command.NoScript | command.ChangesProfile, OpenTo: command.Anyone, Run: clientSetName, Summary: "Names the connection."},
		{Name: "client|setinfo", Syntax: "LIB-NAME name|LIB-VER version", Arity: 4, Flags: command.NoScript | command.ChangesProfile, OpenTo: command.Anyone, Run: clientSetInfo, Summary: "Names the client's library."},
		{Name: "client|info", Arity: 2, Flags: command.NoScript | command.OnThisNode, OpenTo: command.Anyone, Run: clientInfo, Summary: "Describes the connection."},
		{Name: "client|list", Syntax: "[TYPE type|ID id...]", Arity: -2, Flags: command.NoScript | command.OnThisNode, OpenTo: command.Monitors | command.Tenants, Run: clientList, Summary: "Describes all connections."},
		{Name: "client|kill", Syntax: "[ID id] [ADDR address] [USER name] [TYPE type] [SKIPME yes-or-no]", Arity: -3, Flags: command.NoScript | command.Admin | command.OnThisNode, Run: clientKill, Summary: "Closes connections."},
		{Name: "client|tracking", Syntax: "(ON OPTIN)|OFF", Arity: -3, Flags: command.NoScript, OpenTo: command.Anyone, Run: clientTracking, Summary: "Accepts the one tracking mode that caches nothing by default."},
		{Name: "client|caching", Syntax: "YES|NO", Arity: 3, Flags: command.NoScript, OpenTo: command.Anyone, Run: clientCaching, Summary: "Refuses client-side caching."},
		{Name: "client|farewell", Arity: 2, Flags: command.NoScript | command.OnThisNode, OpenTo: command.Anyone, Run: clientFarewell, Summary: "Asks for a last reply, GOODBYE, when the connection ends in good order."},
		{Name: "client|no-evict", Syntax: "ON|OFF", Arity: 3, Flags: command.NoScript, OpenTo: command.Anyone, Run: acceptSwitch, Summary: "Has no effect."},
		{Name: "client|no-touch", Syntax: "ON|OFF", Arity: 3, Flags: command.NoScript, OpenTo: command.Anyone, Run: acceptSwitch, Summary: "Has no effect, as keys are never evicted."},
	},
}}

func userNameOf(c command.Client) string {
	if c.User == nil {
		return ""
	}
	return c.User.Name
}

func protocolVersion(p command.Profile) int64 {
	if p.RESP3 {
		return 3
	}
	return 2
}

var errClientName = errors.New("ERR Client names cannot contain spaces, newlines or special characters.")

// isLabel reports whether text can stand as one word in a list of clients.
func isLabel(text []byte) bool {
	const maxSize = 1024
	return len(text) <= maxSize && !slices.ContainsFunc(text, func(char byte) bool { return char < '!' || char > '~' })
}

func clientID(c *command.Context) error {
	c.Reply.Int(c.Session.ID)
	return nil
}

func clientGetName(c *command.Context) error {
	if c.Session.Name == "" {
		c.Reply.Null()
	} else {
		c.Reply.String(c.Session.Name)
	}
	return nil
}

func clientSetName(c *command.Context) error {
	return setLabel(c, &c.Session.Name, c.Args[2], errClientName)
}

func clientSetInfo(c *command.Context) error {
	invalid := fmt.Errorf("ERR %s cannot contain spaces, newlines or special characters.", command.Excerpt(c.Args[2]))
	switch {
	case command.IsWord(c.Args[2], "lib-name"):
		return setLabel(c, &c.Session.Library, c.Args[3], invalid)
	case command.IsWord(c.Args[2], "lib-ver"):
		return setLabel(c, &c.Session.LibraryVersion, c.Args[3], invalid)
	}
	return fmt.Errorf("ERR Unrecognized option '%s'", command.Excerpt(c.Args[2]))
}

func setLabel(c *command.Context, label *string, text []byte, invalid error) error {
	if !isLabel(text) {
		return invalid
	}
	*label = string(text)
	c.Session.PublishProfile()
	c.Reply.OK()
	return nil
}

func clientFarewell(c *command.Context) error {
	c.Session.WantsFarewell = true
	c.Reply.OK()
	return nil
}

func clientInfo(c *command.Context) error {
	replyClients(c, func(client command.Client) bool { return client.ID == c.Session.ID })
	return nil
}

func clientList(c *command.Context) error {
	switch args := c.Args[2:]; {
	case len(args) == 0:
		replyClients(c, func(command.Client) bool { return true })
	case len(args) == 2 && command.IsWord(args[0], "type"):
		if err := checkClientType(args[1]); err != nil {
			return err
		}
		replyClients(c, func(client command.Client) bool { return isOfType(client, args[1]) })
	case len(args) > 1 && command.IsWord(args[0], "id"):
		ids := make(map[int64]bool)
		for _, arg := range args[1:] {
			id, err := command.ParseInt(arg)
			if err != nil {
				return errors.New("ERR Invalid client ID")
			}
			ids[id] = true
		}
		replyClients(c, func(client command.Client) bool { return ids[client.ID] })
	default:
		return command.ErrSyntax
	}
	return nil
}

func isOfType(c command.Client, name []byte) bool {
	return c.Subscribed && command.IsWord(name, "pubsub") || !c.Subscribed && command.IsWord(name, "normal")
}

func clientFlags(c command.Client) string {
	if c.Subscribed {
		return "P"
	}
	return "N"
}

// checkClientType accepts Redis's types, though no client here is a master or a replica.
func checkClientType(name []byte) error {
	if !slices.ContainsFunc([]string{"normal", "master", "replica", "slave", "pubsub"}, func(known string) bool { return command.IsWord(name, known) }) {
		return fmt.Errorf("ERR Unknown client type '%s'", command.Excerpt(name))
	}
	return nil
}

// replyClients shows a user with a scope only its own connections.
func replyClients(c *command.Context, wanted func(command.Client) bool) {
	var text strings.Builder
	for _, client := range c.Host.Clients() {
		if wanted(client) && (c.Scope() == nil || userNameOf(client) == c.Session.User.Name) {
			fmt.Fprintf(&text, "id=%d addr=%s name=%s age=%d flags=%s db=%d user=%s resp=%d lib-name=%s lib-ver=%s\n",
				client.ID, client.Address, client.Name, int64(client.Age.Seconds()), clientFlags(client), client.DB, userNameOf(client),
				protocolVersion(client.Profile), client.Library, client.LibraryVersion)
		}
	}
	c.Reply.Text(text.String())
}

// clientTracking accepts OPTIN because some clients cannot connect without it.
func clientTracking(c *command.Context) error {
	mode, options := c.Args[2], c.Args[3:]
	has := func(word string) bool {
		return slices.ContainsFunc(options, func(option []byte) bool { return command.IsWord(option, word) })
	}
	switch {
	case command.IsWord(mode, "on") && (!has("optin") || has("optout") || has("bcast")):
		return command.ErrNoCaching
	case !command.IsWord(mode, "on") && !command.IsWord(mode, "off"):
		return command.ErrSyntax
	}
	c.Reply.OK()
	return nil
}

// clientCaching refuses, and makes the next command or transaction fail too, because rueidis ignores
// this reply and would cache whatever that command reads.
func clientCaching(c *command.Context) error {
	c.Session.RefusedCaching = true
	return command.ErrNoCaching
}

func acceptSwitch(c *command.Context) error {
	if !command.IsWord(c.Args[2], "on") && !command.IsWord(c.Args[2], "off") {
		return command.ErrSyntax
	}
	c.Reply.OK()
	return nil
}
