package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/script"
	"github.com/sluicedb/sluice/protocol"
)

// RedisVersion is the version of Redis whose behaviour Sluice follows. Clients
// read it to choose which commands to send.
const RedisVersion = script.RedisVersion

var connectionCommands = []*Spec{
	{Name: "ping", Syntax: "[message]", Arity: -1, Flags: Local | whileSubscribed, openTo: anyone, run: ping, Summary: "Replies PONG, or the message."},
	{Name: "echo", Syntax: "message", Arity: 2, Flags: Local, openTo: anyone, run: echo, Summary: "Replies the message."},
	{Name: "time", Arity: 1, Flags: repeatable, openTo: anyone, run: tellTime, Summary: "Returns the limiters' clock, in Unix seconds and microseconds."},
	{
		Name: "hello", Syntax: "[protover [AUTH (username password)] [SETNAME clientname]]", Arity: -1, Flags: BeforeAuth | NoScript | changesProfile, run: hello,
		Summary: "Chooses RESP2 or RESP3, and describes the server.",
	},
	{Name: "auth", Syntax: "[username] password", Arity: -2, Flags: BeforeAuth | NoScript | changesProfile, run: auth, Summary: "Authenticates the connection."},
	{Name: "select", Syntax: "index", Arity: 2, Flags: changesProfile | repeatable, openTo: anyone, run: selectDB, Summary: "Chooses one of the databases 0 to 15."},
	{Name: "reset", Arity: 1, Flags: BeforeAuth | NoScript | immediate | whileSubscribed, run: reset, Summary: "Makes the connection as it was when new."},
	{Name: "quit", Arity: -1, Flags: BeforeAuth | NoScript | immediate | whileSubscribed, run: quit, Summary: "Closes the connection."},
}

func ping(c *Context) error {
	switch {
	case len(c.args) > 2:
		return wrongArity("ping")
	case c.Session.awaitsOnlyMessages():
		c.Reply.Array(2)
		c.Reply.String("pong")
		c.Reply.Bulk(slices.Concat(c.args[1:]...))
	case len(c.args) == 2:
		return echo(c)
	default:
		c.Reply.Status("PONG")
	}
	return nil
}

func echo(c *Context) error {
	c.Reply.Bulk(c.args[1])
	return nil
}

func tellTime(c *Context) error {
	c.Reply.Array(2)
	c.Reply.Bulk(c.formatInt(c.NowMicros / 1e6))
	c.Reply.Bulk(c.formatInt(c.NowMicros % 1e6))
	return nil
}

var errWrongPassword = errors.New("WRONGPASS invalid username-password pair or user is disabled.")

func hello(c *Context) error {
	profile := c.Session.Profile
	if len(c.args) > 1 {
		version, ok := protocol.ParseInt(c.args[1])
		if !ok {
			return errors.New("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return errors.New("NOPROTO unsupported protocol version")
		}
		profile.RESP3 = version == 3
		if err := c.applyHelloOptions(&profile, c.args[2:]); err != nil {
			return err
		}
	}
	if profile.User == nil {
		return errors.New("NOAUTH HELLO must be called with the client already authenticated, " +
			"otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	c.Session.Profile, c.Reply.RESP3 = profile, profile.RESP3
	c.Session.publish()

	c.Reply.Map(7)
	c.replyStrings("server", "sluice", "version", RedisVersion, "proto")
	c.Reply.Int(profile.protocolVersion())
	c.Reply.String("id")
	c.Reply.Int(c.Session.ID)
	c.replyStrings("mode", Mode(c.Cluster), "role", "master", "modules")
	c.Reply.Array(0)
	return nil
}

func (c *Context) applyHelloOptions(profile *Profile, args [][]byte) error {
	for len(args) > 0 {
		switch {
		case is(args[0], "auth") && len(args) >= 3:
			if profile.User = c.Host.Users().Authenticate(args[1], args[2]); profile.User == nil {
				return errWrongPassword
			}
			args = args[3:]
		case is(args[0], "setname") && len(args) >= 2:
			if !isLabel(args[1]) {
				return errClientName
			}
			profile.Name, args = string(args[1]), args[2:]
		default:
			return fmt.Errorf("ERR Syntax error in HELLO option '%s'", excerpt(args[0]))
		}
	}
	return nil
}

func auth(c *Context) error {
	users, name := c.Host.Users(), []byte(access.DefaultUser)
	switch {
	case len(c.args) > 3:
		return errSyntax
	case len(c.args) == 3:
		name = c.args[1]
	case users.Guest() != nil:
		return errors.New("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	}
	user := users.Authenticate(name, c.args[len(c.args)-1])
	if user == nil {
		return errWrongPassword
	}
	c.Session.SetUser(user)
	c.Reply.OK()
	return nil
}

func reset(c *Context) error {
	c.endTransaction()
	c.Session.UnsubscribeAll(c.Host.Broker())
	c.Session.Start(c.Host.Users().Guest())
	c.Reply.Status("RESET")
	return nil
}

// replyStrings writes strings into an array or map that has been started.
func (c *Context) replyStrings(texts ...string) {
	for _, text := range texts {
		c.Reply.String(text)
	}
}

func selectDB(c *Context) error {
	number, err := parseInt(c.args[1])
	if err != nil {
		return err
	}
	if number < 0 || number >= keyspace.Databases {
		return errors.New("ERR DB index is out of range")
	}
	c.Session.Select(int(number))
	c.Reply.OK()
	return nil
}

func quit(c *Context) error {
	c.Session.Ended = true
	c.Reply.OK()
	return nil
}
