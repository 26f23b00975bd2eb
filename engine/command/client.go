package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

var clientCommands = []*Spec{{
	Name: "client", Arity: -2, Summary: "Names, lists and closes connections.", subcommands: []*Spec{
		{Name: "client|id", Arity: 2, Flags: NoScript, openTo: anyone, run: clientID, Summary: "Returns the connection's number."},
		{Name: "client|getname", Arity: 2, Flags: NoScript, openTo: anyone, run: clientGetName, Summary: "Returns the connection's name."},
		{Name: "client|setname", Syntax: "name", Arity: 3, Flags: NoScript | changesProfile, openTo: anyone, run: clientSetName, Summary: "Names the connection."},
		{Name: "client|setinfo", Syntax: "LIB-NAME name|LIB-VER version", Arity: 4, Flags: NoScript | changesProfile, openTo: anyone, run: clientSetInfo, Summary: "Names the client's library."},
		{Name: "client|info", Arity: 2, Flags: NoScript | onThisNode, openTo: anyone, run: clientInfo, Summary: "Describes the connection."},
		{Name: "client|list", Syntax: "[TYPE type|ID id...]", Arity: -2, Flags: NoScript | onThisNode, openTo: monitors | tenants, run: clientList, Summary: "Describes all connections."},
		{Name: "client|kill", Syntax: "[ID id] [ADDR address] [USER name] [TYPE type] [SKIPME yes-or-no]", Arity: -3, Flags: NoScript | Admin | onThisNode, run: clientKill, Summary: "Closes connections."},
		{Name: "client|tracking", Syntax: "(ON OPTIN)|OFF", Arity: -3, Flags: NoScript, openTo: anyone, run: clientTracking, Summary: "Accepts the one tracking mode that caches nothing by default."},
		{Name: "client|caching", Syntax: "YES|NO", Arity: 3, Flags: NoScript, openTo: anyone, run: clientCaching, Summary: "Refuses client-side caching."},
		{Name: "client|farewell", Arity: 2, Flags: NoScript | onThisNode, openTo: anyone, run: clientFarewell, Summary: "Asks for a last reply, GOODBYE, when the connection ends in good order."},
		{Name: "client|no-evict", Syntax: "ON|OFF", Arity: 3, Flags: NoScript, openTo: anyone, run: acceptSwitch, Summary: "Has no effect."},
		{Name: "client|no-touch", Syntax: "ON|OFF", Arity: 3, Flags: NoScript, openTo: anyone, run: acceptSwitch, Summary: "Has no effect, as keys are never evicted."},
	},
}}

// A Client describes a connection.
type Client struct {
	Profile
	ID      int64
	Address string
	Age     time.Duration
}

func (c Client) userName() string {
	if c.User == nil {
		return ""
	}
	return c.User.Name
}

func (p Profile) protocolVersion() int64 {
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

func clientID(c *Context) error {
	c.Reply.Int(c.Session.ID)
	return nil
}

func clientGetName(c *Context) error {
	if c.Session.Name == "" {
		c.Reply.Null()
	} else {
		c.Reply.String(c.Session.Name)
	}
	return nil
}

func clientSetName(c *Context) error { return c.setLabel(&c.Session.Name, c.args[2], errClientName) }

func clientSetInfo(c *Context) error {
	invalid := fmt.Errorf("ERR %s cannot contain spaces, newlines or special characters.", excerpt(c.args[2]))
	switch {
	case is(c.args[2], "lib-name"):
		return c.setLabel(&c.Session.Library, c.args[3], invalid)
	case is(c.args[2], "lib-ver"):
		return c.setLabel(&c.Session.LibraryVersion, c.args[3], invalid)
	}
	return fmt.Errorf("ERR Unrecognized option '%s'", excerpt(c.args[2]))
}

func (c *Context) setLabel(label *string, text []byte, invalid error) error {
	if !isLabel(text) {
		return invalid
	}
	*label = string(text)
	c.Session.publish()
	c.Reply.OK()
	return nil
}

func clientFarewell(c *Context) error {
	c.Session.WantsFarewell = true
	c.Reply.OK()
	return nil
}

func clientInfo(c *Context) error {
	c.replyClients(func(client Client) bool { return client.ID == c.Session.ID })
	return nil
}

func clientList(c *Context) error {
	switch args := c.args[2:]; {
	case len(args) == 0:
		c.replyClients(func(Client) bool { return true })
	case len(args) == 2 && is(args[0], "type"):
		if err := checkClientType(args[1]); err != nil {
			return err
		}
		c.replyClients(func(client Client) bool { return client.isOfType(args[1]) })
	case len(args) > 1 && is(args[0], "id"):
		ids := make(map[int64]bool)
		for _, arg := range args[1:] {
			id, err := parseInt(arg)
			if err != nil {
				return errors.New("ERR Invalid client ID")
			}
			ids[id] = true
		}
		c.replyClients(func(client Client) bool { return ids[client.ID] })
	default:
		return errSyntax
	}
	return nil
}

func (c Client) isOfType(name []byte) bool {
	return c.Subscribed && is(name, "pubsub") || !c.Subscribed && is(name, "normal")
}

func (c Client) flags() string {
	if c.Subscribed {
		return "P"
	}
	return "N"
}

// checkClientType accepts Redis's types, though no client here is a master or a replica.
func checkClientType(name []byte) error {
	if !slices.ContainsFunc([]string{"normal", "master", "replica", "slave", "pubsub"}, func(known string) bool { return is(name, known) }) {
		return fmt.Errorf("ERR Unknown client type '%s'", excerpt(name))
	}
	return nil
}

// replyClients shows a user with a scope only its own connections.
func (c *Context) replyClients(wanted func(Client) bool) {
	var text strings.Builder
	for _, client := range c.Host.Clients() {
		if wanted(client) && (c.scope() == nil || client.userName() == c.Session.User.Name) {
			fmt.Fprintf(&text, "id=%d addr=%s name=%s age=%d flags=%s db=%d user=%s resp=%d lib-name=%s lib-ver=%s\n",
				client.ID, client.Address, client.Name, int64(client.Age.Seconds()), client.flags(), client.DB, client.userName(),
				client.protocolVersion(), client.Library, client.LibraryVersion)
		}
	}
	c.Reply.Text(text.String())
}

var errNoCaching = errors.New("ERR Sluice sends no invalidations, so client-side caching is not supported")

// clientTracking accepts OPTIN because some clients cannot connect without it.
func clientTracking(c *Context) error {
	mode, options := c.args[2], c.args[3:]
	has := func(word string) bool {
		return slices.ContainsFunc(options, func(option []byte) bool { return is(option, word) })
	}
	switch {
	case is(mode, "on") && (!has("optin") || has("optout") || has("bcast")):
		return errNoCaching
	case !is(mode, "on") && !is(mode, "off"):
		return errSyntax
	}
	c.Reply.OK()
	return nil
}

// clientCaching also dooms the next command or transaction: rueidis ignores
// this reply, and caches whatever that reads.
func clientCaching(c *Context) error {
	c.Session.refusedCaching = true
	return errNoCaching
}

func acceptSwitch(c *Context) error {
	if !is(c.args[2], "on") && !is(c.args[2], "off") {
		return errSyntax
	}
	c.Reply.OK()
	return nil
}
