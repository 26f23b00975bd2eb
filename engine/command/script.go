package command

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/script"
)

// Scripts is a group's view of the node's one store of scripts, and of its interpreter.
type Scripts interface {
	// Add returns the script with this source, which it compiles and keeps for a while if it is new.
	Add(source []byte) (*script.Script, error)
	// Load keeps a script until Flush.
	Load(source []byte) (sha string, err error)
	// Find returns the script with a SHA-1, or nil.
	Find(sha []byte) *script.Script
	// FindEvaluated returns the source of a script that EVAL has brought to this node, or nil.
	FindEvaluated(sha []byte) []byte
	// Flush forgets the group's loaded scripts, and ForgetEvaluated those that EVAL has brought to this node.
	Flush()
	ForgetEvaluated()
	// Run runs a script, and returns the steps that it took.
	Run(*script.Script, script.Invocation) (steps int, err error)
}

// A scriptState is what a Context keeps for the script that it is running.
type scriptState struct {
	speculation speculation
	// nestedReply is the buffer for the replies to the script's calls.
	nestedReply []byte
	// searchWork is what the last search through keys or subscriptions cost, in bytes
	// compared. It is charged to the script's budget.
	searchWork int
	// hasWritten is set from the first write of a script until its end. See CheckRoom.
	hasWritten bool
	// steps is what all scripts have taken since the last EXEC began.
	steps int
}

// A script may use any of its group's keys, whether or not it declares them. See speculation.go.
const scripting = Everywhere | NoScript

var countedKeys = KeyRange{CountAt: 2}

const scriptInputs = " numkeys [key [key ...]] [arg [arg ...]]"

var scriptCommands = []*Spec{{
	Name: "eval", Syntax: "script" + scriptInputs, Arity: -3, Keys: countedKeys, Flags: Writes | scripting | RunsScript,
	Run: evaluate(scriptBySource, Writes), Summary: "Runs a Lua script.",
}, {
	Name: "evalsha", Syntax: "sha1" + scriptInputs, Arity: -3, Keys: countedKeys, Flags: Writes | scripting | RunsScript,
	Run: evaluate(scriptBySHA, Writes), Summary: "Runs a cached Lua script.",
}, {
	Name: "eval_ro", Syntax: "script" + scriptInputs, Arity: -3, Keys: countedKeys, Flags: Reads | scripting | RunsScript,
	Run: evaluate(scriptBySource, Reads), Summary: "Runs a Lua script that may not write.",
}, {
	Name: "evalsha_ro", Syntax: "sha1" + scriptInputs, Arity: -3, Keys: countedKeys, Flags: Reads | scripting | RunsScript,
	Run: evaluate(scriptBySHA, Reads), Summary: "Runs a cached Lua script that may not write.",
}, {
	Name: "script", Arity: -2, Flags: NoScript, Summary: "Manages the script cache.", Subcommands: []*Spec{
		{Name: "script|load", Syntax: "script", Arity: 3, Flags: Writes | scripting, OpenTo: Tenants, Run: loadScript, Spread: OnAllGroups(SameReply), Summary: "Caches a script, and returns its SHA-1."},
		{Name: "script|exists", Syntax: "sha1 [sha1 ...]", Arity: -3, Flags: scripting, OpenTo: Tenants, Run: scriptsExist, Spread: OnAllGroups(existInAllGroups), Summary: "Tells which scripts are cached."},
		{Name: "script|flush", Syntax: "[ASYNC|SYNC]", Arity: -2, Flags: Writes | Admin | scripting | AlwaysSpread, Run: flushScripts, Spread: spreadFlushScripts, Summary: "Empties the script cache."},
		{Name: "script|kill", Arity: 2, Flags: NoScript, OpenTo: Tenants, Run: killScript, Summary: "Finds nothing to kill: a budget stops long scripts."},
	},
}}

// ScriptKey returns the first key that a script's call seems to declare, or nil.
func (s *Spec) ScriptKey(args [][]byte) []byte {
	if s.Flags&RunsScript == 0 || len(args) < 4 || string(args[2]) == "0" {
		return nil
	}
	return args[3]
}

var errNoScript = errors.New("NOSCRIPT No matching script. Please use EVAL.")

func scriptBySource(c *Context) (*script.Script, error) {
	return c.Scripts.Add(c.Args[1])
}

func scriptBySHA(c *Context) (*script.Script, error) {
	if found := c.Scripts.Find(c.Args[1]); found != nil {
		return found, nil
	}
	return nil, errNoScript
}

func evaluate(findScript func(*Context) (*script.Script, error), access Flags) func(*Context) error {
	return func(c *Context) error {
		inputs := c.Args[3:]
		keyCount, err := ParseInt(c.Args[2])
		switch {
		case err != nil:
			return err
		case keyCount < 0:
			return errors.New("ERR Number of keys can't be negative")
		case keyCount > int64(len(inputs)):
			return errors.New("ERR Number of keys can't be greater than number of args")
		}
		found, err := findScript(c)
		if err != nil {
			return err
		}
		db := c.Session.DB
		steps, err := c.Scripts.Run(found, script.Invocation{
			Host: scriptHost{c}, Keys: inputs[:keyCount], Args: inputs[keyCount:], ReadOnly: access == Reads, Reply: &c.Reply,
		})
		c.script.steps += steps
		c.script.hasWritten = false
		if c.Session.DB != db {
			c.Session.Select(db)
		}
		if err == errShardBusy { //nolint:errorlint // it is never wrapped
			panic(err)
		}
		return err
	}
}

func loadScript(c *Context) error {
	sha, err := c.Scripts.Load(c.Args[2])
	if err == nil {
		c.Recorder.Add(&record.Record{Op: record.Script, Value: c.Args[2]})
		c.Reply.String(sha)
	}
	return err
}

func scriptsExist(c *Context) error {
	c.Reply.Array(len(c.Args) - 2)
	for _, sha := range c.Args[2:] {
		c.Reply.Flag(c.Scripts.Find(sha) != nil)
	}
	return nil
}

func existInAllGroups(c *Context, replies []redcon.RESP) {
	c.Reply.Array(len(c.Args) - 2)
	for _, sha := range c.Args[2:] {
		everywhere := true
		for i := range replies {
			everywhere = NextItem(&replies[i]).Int() == 1 && everywhere
		}
		c.Reply.Flag(everywhere || c.Scripts.FindEvaluated(sha) != nil)
	}
}

// prepareScript is called before a call is forwarded to another node. A client that has sent this node
// a script with EVAL may then call it with EVALSHA, whichever node leads the keys. So this node keeps
// the script, and forwards such an EVALSHA as an EVAL.
func (c *Context) prepareScript(call *Call) {
	switch name := call.Spec.Name; name {
	case "eval", "eval_ro":
		_, _ = c.Scripts.Add(call.Args[1]) // the leader reports a script that does not compile
	case "evalsha", "evalsha_ro":
		if source := c.Scripts.FindEvaluated(call.Args[1]); source != nil {
			*call = c.Table.NewCall("eval"+strings.TrimPrefix(name, "evalsha"), append([][]byte{source}, call.Args[2:]...)...)
		}
	case "script|flush":
		if checkScriptFlush(call.Args) == nil {
			c.Scripts.ForgetEvaluated()
		}
	}
}

func checkScriptFlush(args [][]byte) error {
	if options := args[2:]; len(options) > 1 || len(options) == 1 && !IsWord(options[0], "sync") && !IsWord(options[0], "async") {
		return errors.New("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	return nil
}

func flushScripts(c *Context) error {
	if err := checkScriptFlush(c.Args); err != nil {
		return err
	}
	c.Scripts.Flush()
	c.Scripts.ForgetEvaluated()
	c.Recorder.Add(&record.Record{Op: record.FlushScripts})
	c.Reply.OK()
	return nil
}

func spreadFlushScripts(c *Context) error {
	if _, err := c.Broadcast(c.Spreading.Call); err != nil {
		return err
	}
	c.Cluster.ForgetEvaluatedScripts()
	c.Reply.OK()
	return nil
}

func killScript(*Context) error { return errors.New("NOTBUSY No scripts in execution right now.") }

// A scriptHost is a Context as a script sees it.
type scriptHost struct{ c *Context }

func (h scriptHost) Call(args [][]byte, resp3, readOnly bool) (reply []byte, steps int, abort error) {
	const errorSteps = 300
	h.c.script.searchWork = 0
	if h.c.script.speculation.holder == nil {
		reply = h.c.runNested(args, resp3, readOnly)
	} else if reply, abort = h.c.runNestedSpeculatively(args, resp3, readOnly); abort != nil {
		return nil, 0, abort
	}
	if spec := h.c.recent.spec; spec != nil {
		steps = h.hiddenSteps(spec, args)
	}
	if reply[0] == '-' {
		return reply, steps + errorSteps, nil
	}
	spec := h.c.recent.spec
	if spec.Flags&Writes != 0 {
		h.c.script.hasWritten = true
	}
	// A write may have moved the whole value of the key that it left open.
	if spec.Flags&Writes != 0 && spec.Keys.First != 0 {
		const bytesPerStep = 8
		steps += len(h.c.Key.Value()) / bytesPerStep
	}
	return reply, steps, nil
}

func (h scriptHost) Permits(args [][]byte) (permitted, known bool) {
	spec, err := h.c.Lookup(args)
	if err != nil {
		return false, false
	}
	spec.NameSubjects(args)
	return h.c.Session.permit(spec, args) == nil, true
}

// hiddenSteps returns the cost of work that the sizes of a call and its reply do not show, such as a
// walk through the keys.
func (h scriptHost) hiddenSteps(spec *Spec, args [][]byte) int {
	const (
		longFloatSteps   = 5000
		shardSteps       = 500
		bytesPerWalkStep = 16
		// maxWalkSteps lets a script walk a keyspace of any size a few times.
		maxWalkSteps = script.MaxSteps / 4
	)
	switch {
	case spec.Name == "incrbyfloat" || spec.Name == "hincrbyfloat",
		spec.Name == "increx" && slices.ContainsFunc(args, func(arg []byte) bool { return IsWord(arg, "byfloat") }):
		return longFloatSteps
	}
	steps := min(h.c.script.searchWork/bytesPerWalkStep, maxWalkSteps)
	if spec.Flags&(Everywhere|Publishes) != 0 {
		steps += shardSteps * len(h.c.Shards.Own())
	}
	return steps
}

// NoteSearch charges the script that is running, if any, for a command that has looked at many records.
func (c *Context) NoteSearch(records int) { c.script.searchWork = records * keyWork }
