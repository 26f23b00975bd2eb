package command

import (
	"bytes"
	"errors"
	"slices"
)

var introspectionCommands = []*Spec{{
	Name: "command", Arity: -1, OpenTo: Anyone, Run: commandInfo, Summary: "Describes all commands.", Subcommands: []*Spec{
		{Name: "command|count", Arity: 2, OpenTo: Anyone, Run: commandCount, Summary: "Counts the commands."},
		{Name: "command|list", Arity: 2, OpenTo: Anyone, Run: commandList, Summary: "Returns the commands' names."},
		{Name: "command|info", Syntax: "[command-name...]", Arity: -2, OpenTo: Anyone, Run: commandInfo, Summary: "Returns commands' arity, flags and key positions."},
		{Name: "command|docs", Syntax: "[command-name...]", Arity: -2, OpenTo: Anyone, Run: commandDocs, Summary: "Returns commands' summaries and arguments."},
		{Name: "command|getkeys", Syntax: "command [arg...]", Arity: -3, OpenTo: Anyone, Run: commandKeys, Summary: "Returns the keys of a call."},
	},
}}

func commandCount(c *Context) error {
	c.Reply.Int(int64(len(c.Table.specs)))
	return nil
}

func commandList(c *Context) error {
	c.Reply.Array(len(c.Table.specs))
	for _, spec := range c.Table.specs {
		c.Reply.String(spec.Name)
	}
	return nil
}

func commandKeys(c *Context) error {
	call := c.Args[2:]
	if c.Table.Find(call[0]) == nil {
		return errors.New("ERR Invalid command specified")
	}
	spec, err := c.Lookup(call)
	if err != nil {
		return errors.New("ERR Invalid number of arguments specified for command")
	}
	keys := slices.Collect(spec.KeysOf(call))
	if len(keys) == 0 {
		return errors.New("ERR The command has no key arguments")
	}
	c.ReplyAll(keys)
	return nil
}

// namedSpecs returns the commands that the call names, with nil for an unknown
// one, or all if it names none.
func (c *Context) namedSpecs() []*Spec {
	if len(c.Args) <= 2 {
		return slices.Clone(c.Table.specs)
	}
	var named []*Spec
	for _, name := range c.Args[2:] {
		name, subcommand, nested := bytes.Cut(name, []byte("|"))
		spec := c.Table.Find(name)
		if spec != nil && nested {
			spec = spec.findSubcommand(subcommand)
		}
		named = append(named, spec)
	}
	return named
}

func commandInfo(c *Context) error {
	c.replySpecs(c.namedSpecs())
	return nil
}

func (c *Context) replySpecs(specs []*Spec) {
	c.Reply.Array(len(specs))
	for _, spec := range specs {
		if spec == nil {
			c.Reply.Null()
			continue
		}
		c.Reply.Array(10)
		c.Reply.String(spec.Name)
		c.Reply.Int(int64(spec.Arity))
		c.replyFlags(flag{"readonly", spec.Flags&Reads != 0}, flag{"write", spec.Flags&Writes != 0},
			flag{"admin", spec.Flags&Admin != 0}, flag{"noscript", spec.Flags&NoScript != 0},
			flag{"pubsub", spec.family == "pubsub"}, flag{"no_auth", spec.Flags&BeforeAuth != 0}, flag{"movablekeys", spec.Keys.CountAt > 0 || spec.Flags&OnTicket != 0})
		c.Reply.Int(int64(spec.Keys.First))
		c.Reply.Int(int64(spec.Keys.Last))
		c.Reply.Int(int64(min(spec.Keys.First, 1) * spec.Keys.Step))
		c.replyFlags(flag{"@read", spec.Flags&Reads != 0}, flag{"@write", spec.Flags&Writes != 0})
		c.Reply.Set(0) // tips
		c.Reply.Set(0) // key specifications, which the positions above make needless
		c.replySpecs(spec.Subcommands)
	}
}

type flag struct {
	name string
	set  bool
}

func (c *Context) replyFlags(flags ...flag) {
	flags = slices.DeleteFunc(flags, func(f flag) bool { return !f.set })
	c.Reply.Set(len(flags))
	for _, f := range flags {
		c.Reply.Status(f.name)
	}
}

func commandDocs(c *Context) error {
	var known []*Spec
	for _, spec := range c.namedSpecs() {
		if spec != nil && !slices.Contains(known, spec) {
			known = append(known, spec)
		}
	}
	c.replyDocs(known)
	return nil
}

func (c *Context) replyDocs(specs []*Spec) {
	c.Reply.Map(len(specs))
	for _, spec := range specs {
		c.Reply.String(spec.Name)
		c.Reply.Map(2 + min(1, len(spec.Syntax)) + min(1, len(spec.Subcommands)))
		c.ReplyStrings("summary", spec.Summary, "group", spec.family)
		c.replyArguments(parseSyntax(spec.Syntax))
		if len(spec.Subcommands) > 0 {
			c.Reply.String("subcommands")
			c.replyDocs(spec.Subcommands)
		}
	}
}

// replyArguments adds a pair to the open map, if there are any arguments.
func (c *Context) replyArguments(arguments []argument) {
	if len(arguments) == 0 {
		return
	}
	c.Reply.String("arguments")
	c.Reply.Array(len(arguments))
	for _, a := range arguments {
		c.Reply.Map(3 + min(1, len(a.token)) + min(1, len(a.parts)))
		c.ReplyStrings("name", a.name, "type", a.kind, "flags")
		c.replyFlags(flag{"optional", a.optional}, flag{"multiple", a.multiple})
		if a.token != "" {
			c.ReplyStrings("token", a.token)
		}
		c.replyArguments(a.parts)
	}
}
