package script

import (
	"strings"

	"github.com/sluicedb/sluice/engine/script/lua"
)

// RedisVersion is the version of Redis whose behaviour Sluice follows.
const RedisVersion, redisVersionNumber = "8.8.0", 0x08_08_00

const (
	maxLogLevel = 3
	maxLogLines = 100
	maxLogSize  = 1024
	// replicateAll has the bits of REPL_AOF and REPL_REPLICA.
	replicateAll = 3
)

func (in *Interpreter) openRedis() {
	redis := in.machine.Library("redis", lua.Builtins{
		"call":               in.call,
		"pcall":              in.protectedCall,
		"acl_check_cmd":      in.checkPermission,
		"error_reply":        errorReply,
		"status_reply":       statusReply,
		"log":                in.writeLog,
		"setresp":            in.setProtocol,
		"set_repl":           setReplication,
		"sha1hex":            sha1Hex,
		"replicate_commands": func(c lua.Call) int { return c.Return(lua.True) },
		"breakpoint":         func(c lua.Call) int { return c.Return(lua.False) },
		"debug":              func(lua.Call) int { return 0 },
	})
	for _, constant := range []struct {
		name  string
		value int
	}{
		{"LOG_DEBUG", 0}, {"LOG_VERBOSE", 1}, {"LOG_NOTICE", 2}, {"LOG_WARNING", maxLogLevel},
		{"REPL_NONE", 0}, {"REPL_AOF", 1}, {"REPL_SLAVE", 2}, {"REPL_REPLICA", 2}, {"REPL_ALL", replicateAll},
		{"REDIS_VERSION_NUM", redisVersionNumber},
	} {
		redis.Define(constant.name, lua.Int(constant.value))
	}
	redis.Define("REDIS_VERSION", lua.String(RedisVersion))
}

// tagged returns a table with one field, which is how Lua holds most kinds of reply.
func tagged(m *lua.Machine, tag string, value lua.Value) lua.Value {
	table := m.Table(0)
	m.Put(table, lua.String(tag), value)
	return table.Value()
}

func errorTable(c lua.Call, message string) lua.Value {
	return tagged(c.Machine, "err", lua.String(message))
}

func throw(c lua.Call, message string) int { return lua.Throw(errorTable(c, message)) }

const badReplyArgs = "ERR wrong number or type of arguments"

func errorReply(c lua.Call) int {
	text, ok := c.Arg(1).AsString()
	if !ok || c.Count() != 1 {
		return c.Return(errorTable(c, badReplyArgs))
	}
	c.Allocate(len(text))
	message := strings.TrimPrefix(text, "-")
	if !strings.Contains(message, " ") {
		message = "ERR " + message
	}
	return c.Return(errorTable(c, strings.TrimRight(message, "\r\n")))
}

func statusReply(c lua.Call) int {
	if c.Arg(1).Kind() != lua.KindString || c.Count() != 1 {
		return c.Return(errorTable(c, badReplyArgs))
	}
	return c.Return(tagged(c.Machine, "ok", c.Arg(1)))
}

func sha1Hex(c lua.Call) int {
	const steps = 40
	if c.Count() != 1 {
		return throw(c, "ERR wrong number of arguments")
	}
	text, _ := c.ToText(c.Arg(1))
	c.Spend(steps + len(text)/4)
	return c.ReturnText(shaOf(text))
}

func (in *Interpreter) setProtocol(c lua.Call) int {
	if c.Count() != 1 {
		return throw(c, "ERR redis.setresp() requires one argument.")
	}
	version, _ := c.ToNumber(c.Arg(1))
	if version < 2 || version >= 4 {
		return throw(c, "ERR RESP version must be 2 or 3.")
	}
	in.resp3 = version >= 3
	return 0
}

// setReplication only checks its argument, because Sluice logs and replicates every write.
func setReplication(c lua.Call) int {
	if c.Count() != 1 {
		return throw(c, "ERR redis.set_repl() requires one argument.")
	}
	if targets, _ := c.ToNumber(c.Arg(1)); lua.Truncate(targets)&^replicateAll != 0 {
		return throw(c, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

// A logLine is a line from redis.log, which is held back until its run ends.
type logLine struct {
	level int
	text  string
}

func (in *Interpreter) writeLog(c lua.Call) int {
	level, isNumber := c.ToNumber(c.Arg(1))
	switch {
	case c.Count() < 2:
		return throw(c, "ERR redis.log() requires two arguments or more.")
	case !isNumber:
		return throw(c, "ERR First argument must be a number (log level).")
	case uint64(lua.Truncate(level)) > maxLogLevel:
		return throw(c, "ERR Invalid log level.")
	}
	if len(in.logLines) == maxLogLines {
		return 0
	}
	var line []byte
	for n := 2; n <= c.Count() && len(line) < maxLogSize; n++ {
		if word, ok := c.ToText(c.Arg(n)); ok {
			if n > 2 {
				line = append(line, ' ')
			}
			line = append(line, word[:min(len(word), maxLogSize-len(line))]...)
		}
	}
	in.logLines = append(in.logLines, logLine{int(level), string(line)})
	return 0
}
