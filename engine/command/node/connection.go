package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/protocol"
)

var connectionCommands = []*command.Spec{
	{Name: "ping", Syntax: "[message]", Arity: -1, Flags: command.Local | command.WhileSubscribed, OpenTo: command.Anyone, Run: ping, Summary: "Replies PONG, or the message."},
	{Name: "echo", Syntax: "message", Arity: 2, Flags: command.Local, OpenTo: command.Anyone, Run: echo, Summary: "Replies the message."},
	{Name: "time", Arity: 1, Flags: command.Repeatable, OpenTo: command.Anyone, Run: tellTime, Summary: "Returns the limiters' clock, in Unix seconds and microseconds."},
	{
		Name: "hello", Syntax: "[protover [AUTH (username password)] [SETNAME clientname]]", Arity: -1, Flags: command.BeforeAuth | command.NoScript | command.ChangesProfile, Run: hello,
		Summary: "Chooses RESP2 or RESP3, and describes the server.",
	},
	{Name: "auth", Syntax: "[username] password", Arity: -2, Flags: command.BeforeAuth | command.NoScript | command.ChangesProfile, Run: auth, Summary: "Authenticates the connection."},
	{Name: "select", Syntax: "index", Arity: 2, Flags: command.ChangesProfile | command.Repeatable, OpenTo: command.Anyone, Run: selectDB, Summary: "Chooses one of the databases 0 to 15."},
	{Name: "reset", Arity: 1, Flags: command.BeforeAuth | command.NoScript | command.NotQueued | command.WhileSubscribed, Run: reset, Summary: "Makes the connection as it was when new."},
	{Name: "quit", Arity: -1, Flags: command.BeforeAuth | command.NoScript | command.NotQueued | command.WhileSubscribed, Run: quit, Summary: "Closes the connection."},
}

func ping(c *command.Context) error {
	switch {
	case len(c.Args) > 2:
		return command.WrongArity("ping")
	case c.Session.AwaitsOnlyMessages():
		c.Reply.Array(2)
		c.Reply.String("pong")
		c.Reply.Bulk(slices.Concat(c.Args[1:]...))
	case len(c.Args) == 2:
		return echo(c)
	default:
		c.Reply.Status("PONG")
	}
	return nil
}

func echo(c *command.Context) error {
	c.Reply.Bulk(c.Args[1])
	return nil
}

func tellTime(c *command.Context) error {
	c.Reply.Array(2)
	c.Reply.Bulk(c.FormatInt(c.NowMicros / 1e6))
	c.Reply.Bulk(c.FormatInt(c.NowMicros % 1e6))
	return nil
}

var errWrongPassword = errors.New("WRONGPASS invalid username-password pair or user is disabled.")

func hello(c *command.Context) error {
	profile := c.Session.Profile
	if len(c.Args) > 1 {
		version, ok := protocol.ParseInt(c.Args[1])
		if !ok {
			return errors.New("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return errors.New("NOPROTO unsupported protocol version")
		}
		profile.RESP3 = version == 3
		if err := applyHelloOptions(c, &profile, c.Args[2:]); err != nil {
			return err
		}
	}
	if profile.User == nil {
		return errors.New("NOAUTH HELLO must be called with the client already authenticated, " +
			"otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	c.Session.Profile, c.Reply.RESP3 = profile, profile.RESP3
	c.Session.PublishProfile()

	c.Reply.Map(7)
	c.ReplyStrings("server", "sluice", "version", command.RedisVersion, "proto")
	c.Reply.Int(protocolVersion(profile))
	c.Reply.String("id")
	c.Reply.Int(c.Session.ID)
	c.ReplyStrings("mode", command.Mode(c.Cluster), "role", "master", "modules")
	c.Reply.Array(0)
	return nil
}

func applyHelloOptions(c *command.Context, profile *command.Profile, args [][]byte) error {
	for len(args) > 0 {
		switch {
		case command.IsWord(args[0], "auth") && len(args) >= 3:
			profile.User = c.Host.Users().Authenticate(args[1], args[2])
			if profile.User == nil {
				return errWrongPassword
			}
			args = args[3:]
		case command.IsWord(args[0], "setname") && len(args) >= 2:
			if !isLabel(args[1]) {
				return errClientName
			}
			profile.Name, args = string(args[1]), args[2:]
		default:
			return fmt.Errorf("ERR Syntax error in HELLO option '%s'", command.Excerpt(args[0]))
		}
	}
	return nil
}

func auth(c *command.Context) error {
	users, name := c.Host.Users(), []byte(access.DefaultUser)
	switch {
	case len(c.Args) > 3:
		return command.ErrSyntax
	case len(c.Args) == 3:
		name = c.Args[1]
	case users.Guest() != nil:
		return errors.New("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	}
	user := users.Authenticate(name, c.Args[len(c.Args)-1])
	if user == nil {
		return errWrongPassword
	}
	c.Session.SetUser(user)
	c.Reply.OK()
	return nil
}

func reset(c *command.Context) error {
	c.EndTransaction()
	c.Session.UnsubscribeAll(c.Host.Broker())
	c.Session.Start(c.Host.Users().Guest())
	c.Reply.Status("RESET")
	return nil
}

func selectDB(c *command.Context) error {
	number, err := command.ParseInt(c.Args[1])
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

func quit(c *command.Context) error {
	c.Session.Ended = true
	c.Reply.OK()
	return nil
}
